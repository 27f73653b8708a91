package registry

import (
	"fmt"
	"strings"
	"unicode"

	"github.com/bargemq/barge/config/internal/textpos"
	"github.com/bargemq/barge/internal/bom"
)

// A word is a name, a number or one punctuation mark. At the end of the file its text is empty.
type word struct {
	text string
	at   textpos.Position
}

const punctuation = ";()=+,"

func (w word) is(keywords ...string) bool {
	for _, keyword := range keywords {
		if strings.EqualFold(w.text, keyword) {
			return true
		}
	}
	return false
}

func (w word) isName() bool { return w.text != "" && !strings.Contains(punctuation, w.text) }

func (w word) String() string {
	if w.text == "" {
		return "the end of the file"
	}
	return fmt.Sprintf("%.64q", w.text)
}

func isBlank(r rune) bool { return unicode.IsSpace(r) || r == bom.Mark || r == '\u200b' }

// scan drops the comments. Columns count characters.
func scan(path, text string) (words []word, problems []textpos.Problem) {
	at := textpos.Position{Path: path, Line: 1, Column: 1}
	advance := func(n int) {
		for _, r := range text[:n] {
			at.Column++
			if r == '\n' {
				at.Line++
				at.Column = 1
			}
		}
		text = text[n:]
	}
	for {
		advance(len(text) - len(strings.TrimLeftFunc(text, isBlank)))
		if comment, ok := strings.CutPrefix(text, "/*"); ok {
			_, rest, closes := strings.Cut(comment, "*/")
			if !closes {
				start, _, _ := strings.Cut(text, "\n")
				problems = append(problems, at.Problemf("the comment %.40q is never closed: end it with */", start))
			}
			advance(len(text) - len(rest))
			continue
		}
		if text == "" {
			return append(words, word{"", at}), problems
		}
		length := wordLength(text)
		words = append(words, word{text[:length], at})
		advance(length)
	}
}

func wordLength(text string) int {
	for i, r := range text {
		if isBlank(r) || strings.ContainsRune(punctuation, r) || strings.HasPrefix(text[i:], "/*") {
			return max(i, 1)
		}
	}
	return len(text)
}
