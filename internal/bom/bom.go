// Package bom drops the byte-order mark that some editors put at the start of UTF-8 text.
package bom

import "bytes"

// Mark is a byte-order mark.
const Mark = '\ufeff'

// Trim returns text without a leading mark.
func Trim(text []byte) []byte { return bytes.TrimPrefix(text, []byte(string(Mark))) }
