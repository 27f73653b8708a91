package mqsc

import (
	"cmp"
	"slices"
	"strings"
	"unicode"

	"github.com/bargemq/barge/config"
)

// A command is a parsed statement: VERB NOUN(name) KEYWORD(value) FLAG …
type command struct {
	verb, noun, name string
	given            config.Attributes // a flag has no value
	flags            map[string]bool
	order            []string
}

var synonyms = map[string]string{
	"DEF": "DEFINE", "DIS": "DISPLAY", "ALT": "ALTER", "STA": "START", "DEL": "DELETE", "REF": "REFRESH", "RES": "RESOLVE",
	"Q": "QUEUE", "QL": "QLOCAL", "QR": "QREMOTE", "QA": "QALIAS", "QM": "QMODEL", "CHL": "CHANNEL", "CHS": "CHSTATUS",
	"QS": "QSTATUS", "LSTR": "LISTENER", "TARGQ": "TARGET", "PRO": "PROCESS", "NL": "NAMELIST",
	"TPS": "TPSTATUS",
}

func canonical(word string) string { return cmp.Or(synonyms[word], word) }

func separates(r rune) bool { return r == ',' || unicode.IsSpace(r) }

// parse returns as much as it could make out, even with an error.
func parse(s Statement) (c command, err error) {
	c = command{given: config.Attributes{}, flags: map[string]bool{}}
	if len(s.Text) > MaxCommandLength {
		return c, syntaxError("the command is over %d KiB: is a + or a quote astray?", MaxCommandLength>>10)
	}
	for rest := strings.TrimLeftFunc(s.Text, separates); rest != ""; rest = strings.TrimLeftFunc(rest, separates) {
		end := strings.IndexFunc(rest+" ", func(r rune) bool { return separates(r) || strings.ContainsRune("()'", r) })
		if end == 0 {
			return c, syntaxError("a keyword is missing before %.40q", rest)
		}
		word, value := canonical(strings.ToUpper(rest[:end])), ""
		var hasValue bool
		if rest, hasValue = strings.CutPrefix(strings.TrimLeftFunc(rest[end:], unicode.IsSpace), "("); hasValue {
			if value, rest, err = parseValue(word, rest); err != nil {
				return c, err
			}
		}
		switch _, repeated := c.given[word]; {
		case c.verb == "" && hasValue:
			return c, syntaxError("%.40s is not a command: does the line before lack a + at its end?", word)
		case c.verb == "":
			c.verb = word
		case c.noun == "":
			c.noun, c.name = word, value
		case repeated:
			return c, syntaxError("%.40s is given twice: keep one", word)
		default:
			c.given[word], c.flags[word], c.order = value, !hasValue, append(c.order, word)
		}
	}
	if s.Cut {
		return c, syntaxError("the script ends in the middle of this command: finish it, or remove the last + or -")
	}
	return c, nil
}

// parseValue reads up to the closing bracket, and returns the items one a line.
func parseValue(keyword, text string) (value, rest string, err error) {
	var items []string
	for {
		var item string
		switch text = strings.TrimLeftFunc(text, separates); {
		case text == "":
			return "", "", syntaxError("the bracket after %.40s is not closed: add )", keyword)
		case text[0] == ')':
			return strings.Join(slices.DeleteFunc(items, func(item string) bool { return item == "" }), "\n"), text[1:], nil
		case text[0] == '\'':
			var closed bool
			if item, text, closed = cutQuoted(text[1:]); !closed {
				return "", "", syntaxError("the quote in %.40s is not closed: add ', and write a quote within as ''", keyword)
			}
		default:
			item, text = cutBare(text)
		}
		if strings.ContainsFunc(item, unicode.IsControl) {
			return "", "", syntaxError("%.40s has a control character: remove it", keyword)
		}
		items = append(items, strings.TrimSpace(item))
	}
}

func cutQuoted(text string) (item, rest string, closed bool) {
	for i := 0; i < len(text); i++ {
		if strings.HasPrefix(text[i:], "''") {
			i++
		} else if text[i] == '\'' {
			return strings.NewReplacer("''", "'", "\t", " ").Replace(text[:i]), text[i+1:], true
		}
	}
	return "", "", false
}

// cutBare allows for the brackets in host(1414).
func cutBare(text string) (item, rest string) {
	depth := 0
	for i, r := range text {
		switch {
		case depth == 0 && (separates(r) || r == ')'):
			return strings.ToUpper(text[:i]), text[i:]
		case r == '(':
			depth++
		case r == ')':
			depth--
		}
	}
	return text, ""
}

func quote(text string) string { return "'" + strings.ReplaceAll(cmp.Or(text, " "), "'", "''") + "'" }

func (c command) has(keyword string) bool {
	_, given := c.given[keyword]
	return given
}

// only refuses any keyword but some.
func (c command) only(keywords string) error {
	for _, keyword := range c.order {
		if !among(keywords, keyword) {
			return unknownKeyword(c, keyword, strings.Fields(keywords))
		}
	}
	return nil
}

// among reports whether a word is one of some with blanks between.
func among(words, word string) bool {
	for each := range strings.FieldsSeq(words) {
		if each == word {
			return true
		}
	}
	return false
}

func unknownKeyword(c command, keyword string, known []string) error {
	if nearest := config.Nearest(keyword, slices.Values(known)); nearest != "" {
		return syntaxError("%s %s has no %.40s: did you mean %s?", c.verb, c.noun, keyword, nearest)
	}
	return syntaxError("%s %s has no %.40s: remove it", c.verb, c.noun, keyword)
}
