// Package terminal keeps text that came from files, programs or partners from
// driving the terminal on which it is shown.
package terminal

import (
	"fmt"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf16"
	"unicode/utf8"
)

// harmless leaves out the C0 and C1 controls, and the marks that reorder or hide
// text. The two joiners are part of how some scripts and emoji are spelled.
func harmless(r rune) bool { return unicode.IsGraphic(r) || r == '\u200c' || r == '\u200d' }

// escape replaces each character that is neither harmless nor in layout, and each
// byte that is not UTF-8.
func escape(text, layout string, spell func(character string) string) string {
	var out strings.Builder
	out.Grow(len(text))
	for text != "" {
		r, size := utf8.DecodeRuneInString(text)
		if malformed := r == utf8.RuneError && size == 1; !malformed && harmless(r) || strings.ContainsRune(layout, r) {
			out.WriteString(text[:size])
		} else {
			out.WriteString(spell(text[:size]))
		}
		text = text[size:]
	}
	return out.String()
}

func asInGo(character string) string { return strings.Trim(strconv.QuoteToASCII(character), `"`) }

func asInJSON(character string) (spelled string) {
	for _, unit := range utf16.Encode([]rune(character)) {
		spelled += fmt.Sprintf(`\u%04x`, unit)
	}
	return spelled
}

// Line returns text as one inert line.
func Line(text string) string { return escape(text, "", asInGo) }

// Text is Line for text that keeps its lines and tabs.
func Text(text []byte) []byte {
	return []byte(escape(strings.ReplaceAll(string(text), "\r\n", "\n"), "\n\t", asInGo))
}

// JSON returns inert JSON that has the same value. Encoders escape only the C0 controls.
func JSON(text []byte) []byte { return []byte(escape(string(text), "\n", asInJSON)) }
