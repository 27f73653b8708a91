// Package attrs is the form in which MQSC's attributes are stored. Access rules are parsed from it.
package attrs

import "strings"

// A Map holds attributes by their names. A list has one item a line.
type Map map[string]string

// List returns the items of an attribute.
func (m Map) List(name string) []string {
	return strings.FieldsFunc(m[name], func(r rune) bool { return r == '\n' })
}
