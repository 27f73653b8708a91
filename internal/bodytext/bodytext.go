// Package bodytext has the one rule that says whether a message's body is text, and in which charset.
//
// A message that says what it is, is taken at its word. Only one that says nothing is
// judged by its body, which is text if it is valid UTF-8.
package bodytext

import (
	"cmp"
	"mime"
	"slices"
	"strings"
	"unicode/utf8"
)

// StringFormat is IBM MQ's name for the format of text.
const StringFormat = "MQSTR"

// A Label is what a message says of its body.
type Label struct {
	ContentType     string
	Format          string
	CCSID, Encoding uint32
}

type claim int

const (
	saysNothing claim = iota
	saysText
	saysBytes
)

var (
	textSuffixes = []string{"+json", "+xml", "+yaml"}
	// textSubtypes are those of application/.
	textSubtypes = []string{
		"json", "x-ndjson", "jsonl", "xml", "yaml", "x-yaml", "toml", "csv", "javascript", "sql", "graphql", "jwt",
		"edifact", "edi-x12", "x-www-form-urlencoded",
	}
)

// parse returns no media type for a content type that is not one.
func (l Label) parse() (mediaType, charset string) {
	if !strings.Contains(l.ContentType, "/") {
		return "", ""
	}
	mediaType, parameters, _ := mime.ParseMediaType(l.ContentType) // which gives the type despite a bad parameter
	charset = strings.ToLower(parameters["charset"])
	if strings.ContainsFunc(charset, notInName) {
		return mediaType, ""
	}
	return mediaType, charset
}

func notInName(r rune) bool {
	return !strings.ContainsRune("abcdefghijklmnopqrstuvwxyz0123456789-_.", r)
}

func isTextType(mediaType string) bool {
	kind, subtype, _ := strings.Cut(mediaType, "/")
	hasSuffix := func(suffix string) bool { return strings.HasSuffix(subtype, suffix) }
	return kind == "text" || slices.ContainsFunc(textSuffixes, hasSuffix) ||
		kind == "application" && slices.Contains(textSubtypes, subtype)
}

// claim comes to the CCSID last, since IBM MQ's programs set one on bytes too.
func (l Label) claim() claim {
	mediaType, charset := l.parse()
	format := strings.TrimRight(l.Format, " \x00")
	switch {
	case format == StringFormat:
		return saysText
	case charset == "binary":
		return saysBytes
	case charset != "" || isTextType(mediaType):
		return saysText
	case mediaType != "" || format != "" || l.CCSID == binaryCCSID:
		return saysBytes
	case l.CCSID != 0:
		return saysText
	}
	return saysNothing
}

// IsText applies the rule.
func (l Label) IsText(body []byte) bool {
	said := l.claim()
	return said == saysText || said == saysNothing && utf8.Valid(body)
}

// IsUTF8 reports whether a body is text, and reads correctly as UTF-8 with no conversion.
func (l Label) IsUTF8(body []byte) bool {
	return l.claim() != saysBytes && l.charset().isUTF8() && utf8.Valid(body)
}

// Charset returns the name of the one that the label gives, or "" if it gives none that has a name.
func (l Label) Charset() string { return l.charset().name }

func (l Label) charset() charset {
	_, name := l.parse()
	if name != "" && name != "binary" {
		return charsetNamed(name)
	}
	return charsetNumbered(l.CCSID, l.Encoding)
}

// Decode returns a body as UTF-8, with U+FFFD for whatever is not valid in its charset.
// It fails if the body is not text, or its charset cannot be converted.
func (l Label) Decode(body []byte) (text string, ok bool) {
	c := l.charset()
	if c.encoding == nil || !l.IsText(body) {
		return "", false
	}
	decoded, err := c.encoding.NewDecoder().Bytes(body)
	return string(decoded), err == nil
}

// Encode returns text in the label's charset. It fails if that cannot be converted, or lacks a character.
func (l Label) Encode(text string) (body []byte, ok bool) {
	c := l.charset()
	if c.encoding == nil {
		return nil, false
	}
	body, err := c.encoding.NewEncoder().Bytes([]byte(text))
	return body, err == nil
}

// FullContentType says all that a content type can of the label, for a protocol that has nothing else.
// It is empty if the label says nothing.
func (l Label) FullContentType() string {
	said := l.claim()
	switch said {
	case saysNothing:
		return l.ContentType
	case saysBytes:
		return cmp.Or(l.ContentType, "application/octet-stream")
	}
	contentType := cmp.Or(l.ContentType, "text/plain")
	_, given := l.parse()
	name := l.Charset()
	if given != "" || name == "" {
		return contentType
	}
	return contentType + ";charset=" + name
}

// WholeCharacters returns the start of a body without any UTF-8 character that has been cut short at its end.
func WholeCharacters(start []byte) []byte {
	for end := len(start); end >= 0 && end > len(start)-utf8.UTFMax; end-- {
		if utf8.Valid(start[:end]) {
			return start[:end]
		}
	}
	return start
}
