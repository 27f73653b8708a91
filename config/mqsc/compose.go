package mqsc

import (
	"regexp"
	"slices"
	"strings"
)

// These let a caller that has keywords and values apart, as JSON does, make a command and read its results.

const (
	// naming are the keywords that are not attributes, and whose values are text.
	naming = "APPLTAG CHANNEL CHLAUTH CONN CONNAME ENTITY GROUP LIKE LISTENER AUTHINFO PRINCIPAL PROFILE QUEUE " +
		"SUB SUBID TOPIC USERID VERSION"
	// listed are those that are shown with several values.
	listed = "ADDRLIST AUTHLIST USERLIST"
	// negatable are the flags that have an opposite, which begins with NO.
	negatable = flags + " HARDENBO PURGE REPLACE"
	// otherFlags have none.
	otherFlags = "ALL CURRENT FORCE MONITOR NOHARDENBO NOPURGE NOREPLACE NOSHARE NOTRIGGER SAVED SHORT"
)

var (
	keywordPattern = regexp.MustCompile(`\A[A-Za-z][A-Za-z0-9]{0,31}\z`)
	wordPattern    = regexp.MustCompile(`\A[A-Za-z0-9_.*-]+\z`)
	wherePattern   = regexp.MustCompile(`\A\s*(\w+)\s+(\w+)\s+(.*?)\s*\z`)
)

// IsText reports whether a keyword's value is text, whose case matters, and not a number or one of some words.
func IsText(keyword string) bool {
	isText := func(a attribute) bool { return a.name == keyword && !a.values.bare }
	return among(naming, keyword) || slices.ContainsFunc(honoured, isText)
}

// IsList reports whether a keyword is shown with commas between its values.
func IsList(keyword string) bool { return among(listed, keyword) }

// Keyword returns a word as a command has it. It refuses what would be read as more than one.
func Keyword(word string) (string, error) {
	if !keywordPattern.MatchString(word) {
		return "", syntaxError("%.40q is not a keyword: use only letters and digits", word)
	}
	return canonical(strings.ToUpper(word)), nil
}

// Subject returns a command's noun and the name of its object, which may be empty.
func Subject(noun, name string) (string, error) {
	noun, err := Keyword(noun)
	if err != nil || name == "" {
		return noun, err
	}
	return noun + "(" + quote(name) + ")", nil
}

// Parameter returns a keyword with its values, as a command has them. A flag takes yes or no, and may come to "".
func Parameter(keyword string, values ...string) (string, error) {
	keyword, err := Keyword(keyword)
	switch {
	case err != nil:
		return "", err
	case among(negatable, keyword) || among(otherFlags, keyword):
		return flagParameter(keyword, strings.Join(values, ","))
	case keyword == "WHERE":
		return whereParameter(strings.Join(values, " "))
	}
	written := make([]string, len(values))
	for i, value := range values {
		written[i] = writtenValue(keyword, value)
	}
	return keyword + "(" + strings.Join(written, ",") + ")", nil
}

func writtenValue(keyword, value string) string {
	if !IsText(keyword) && wordPattern.MatchString(value) {
		return value
	}
	return quote(value)
}

func flagParameter(keyword, value string) (string, error) {
	value, err := words("YES", "NO").in(keyword, value)
	if err != nil || value == "NO" && !among(negatable, keyword) {
		return "", err
	}
	return flagWord(keyword, value), nil
}

func whereParameter(condition string) (string, error) {
	parts := wherePattern.FindStringSubmatch(condition)
	if parts == nil {
		return "", syntaxError("where takes a keyword, an operator and a value, as in CURDEPTH GT 0")
	}
	keyword, operator, value := canonical(strings.ToUpper(parts[1])), parts[2], parts[3]
	if inner, isQuoted := strings.CutPrefix(value, "'"); isQuoted {
		text, rest, closed := cutQuoted(inner)
		if closed && rest == "" {
			return "WHERE(" + keyword + " " + operator + " " + quote(text) + ")", nil
		}
	}
	return "WHERE(" + keyword + " " + operator + " " + writtenValue(keyword, value) + ")", nil
}
