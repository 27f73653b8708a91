package mqrest

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/bargemq/barge/ipc/wire"
)

const (
	bareWord   = `[^\x00-\x20\x7f",;\\]+`
	quotedText = `"(?:[^"\\]|\\.)*"`
)

var (
	// nextProperty matches NAME;VALUE;TYPE, and the comma after it.
	nextProperty = regexp.MustCompile(`^\s*(` + bareWord + `|` + quotedText + `)\s*;` +
		`\s*(` + quotedText + `|[^",;]*?)\s*(?:;\s*(\w+)\s*)?(?:,|$)`)
	bareName    = regexp.MustCompile(`^` + bareWord + `$`)
	needsEscape = regexp.MustCompile(`[\x00-\x1f\x7f"\\]`)
	escape      = regexp.MustCompile(`\\(?:["\\]|u00[0-7][[:xdigit:]])`)
)

// parseProperties reads ibm-mq-usr headers. A value must suit its type, and is then kept as text.
func parseProperties(headers []string) (map[string]string, error) {
	properties := map[string]string{}
	for _, rest := range headers {
		for strings.TrimSpace(rest) != "" {
			match := nextProperty.FindStringSubmatch(rest)
			if match == nil {
				return nil, wire.Errorf(wire.BadOption, `%s cannot be read at %.64q: `+
					`write name;"text";string or name;5;integer, with commas between`, propertiesHeader, rest)
			}
			name := unquoted(match[1])
			value := unquoted(match[2])
			kind := match[3]
			if _, repeated := properties[name]; repeated {
				return nil, wire.Errorf(wire.BadOption, "property %.64q is repeated: give it once", name)
			}
			if !suits(value, kind) {
				return nil, wire.Errorf(wire.BadOption, "property %.64q is %.64q, which is not of type %.64q: "+
					"use string, boolean, byte, short, integer, long, float or double, with a value that fits",
					name, value, kind)
			}
			properties[name] = value
			rest = rest[len(match[0]):]
		}
	}
	return properties, nil
}

var numberBits = map[string]int{"byte": 8, "short": 16, "integer": 32, "long": 64, "float": 32, "double": 64}

func suits(value, kind string) bool {
	kind = strings.ToLower(kind)
	switch kind {
	case "", "string":
		return true
	case "boolean":
		return strings.EqualFold(value, "true") || strings.EqualFold(value, "false")
	case "byte", "short", "integer", "long":
		_, err := strconv.ParseInt(value, 10, numberBits[kind])
		return err == nil
	case "float", "double":
		_, err := strconv.ParseFloat(value, numberBits[kind])
		return err == nil
	}
	return false
}

// formatProperties returns one header's value, with no control character in it.
func formatProperties(properties map[string]string) string {
	var entries []string
	for _, name := range slices.Sorted(maps.Keys(properties)) {
		value := quoted(properties[name])
		if !bareName.MatchString(name) {
			name = quoted(name)
		}
		entries = append(entries, name+";"+value+";string")
	}
	return strings.Join(entries, ",")
}

func quoted(text string) string {
	return `"` + needsEscape.ReplaceAllStringFunc(text, func(c string) string {
		if c == `"` || c == `\` {
			return `\` + c
		}
		return fmt.Sprintf(`\u%04x`, c[0])
	}) + `"`
}

// unquoted leaves a backslash that begins no escape, as in a Windows path.
func unquoted(text string) string {
	if !strings.HasPrefix(text, `"`) {
		return text
	}
	return escape.ReplaceAllStringFunc(text[1:len(text)-1], func(sequence string) string {
		c, _, _, _ := strconv.UnquoteChar(sequence, '"') // which reads all that escape matches
		return string(c)
	})
}
