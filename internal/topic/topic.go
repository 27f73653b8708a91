// Package topic says what a topic and a pattern may be, which match, and how addresses name them.
//
// A topic is a path of levels between slashes, any of which may be empty. In a pattern a level may be +, for
// any one level, and the last may be #, for any number of them, none included. These are MQTT's rules.
package topic

import (
	"errors"
	"fmt"
	"strings"
	"unicode"
	"unicode/utf8"
)

// Limits on a topic or a pattern.
const (
	MaxLength = 1000
	MaxLevels = 64
)

const (
	separator = "/"
	anyLevel  = "+"
	anyLevels = "#"
)

// Check refuses a topic to which nothing can be published.
func Check(name string) error {
	err := checkText(name)
	switch {
	case err != nil:
	case strings.ContainsAny(name, anyLevel+anyLevels):
		err = errors.New("+ and # are only for a subscriber's pattern: publish to one topic")
	case name[0] == '$':
		err = errors.New("those that begin with $ are kept for the manager: choose another")
	}
	if err != nil {
		return fmt.Errorf("topic %.100q is not valid: %w", name, err)
	}
	return nil
}

// CheckPattern refuses what cannot be subscribed to.
func CheckPattern(pattern string) error {
	err := checkText(pattern)
	if err == nil {
		err = checkWildcards(strings.Split(pattern, separator))
	}
	if err != nil {
		return fmt.Errorf("pattern %.100q is not valid: %w", pattern, err)
	}
	return nil
}

func checkText(text string) error {
	switch {
	case text == "":
		return errors.New("it is empty: give a path such as prices/fruit")
	case len(text) > MaxLength:
		return fmt.Errorf("it has %d bytes: use at most %d", len(text), MaxLength)
	case !utf8.ValidString(text) || strings.ContainsFunc(text, unicode.IsControl):
		return errors.New("use one line of UTF-8 text")
	case strings.TrimSpace(text) != text:
		return errors.New("it begins or ends with a space: leave that out")
	case strings.Count(text, separator) >= MaxLevels:
		return fmt.Errorf("it has %d levels: use at most %d", strings.Count(text, separator)+1, MaxLevels)
	}
	return nil
}

func checkWildcards(levels []string) error {
	for i, level := range levels {
		switch {
		case len(level) > 1 && strings.ContainsAny(level, anyLevel+anyLevels):
			return errors.New("+ and # each stand for whole levels: put a slash between them and other text")
		case level == anyLevels && i < len(levels)-1:
			return errors.New("# must come last: use + for one level")
		}
	}
	return nil
}

// Overlap reports whether some topic matches both of two patterns. A topic is a pattern for itself.
func Overlap(a, b string) bool {
	for {
		levelA, restA, moreA := strings.Cut(a, separator)
		levelB, restB, moreB := strings.Cut(b, separator)
		switch {
		case levelA == anyLevels || levelB == anyLevels:
			return true
		case levelA != levelB && levelA != anyLevel && levelB != anyLevel:
			return false
		case !moreA || !moreB:
			return moreA == moreB || restA+restB == anyLevels
		}
		a, b = restA, restB
	}
}

// Stem returns text with which every topic that matches a pattern begins.
func Stem(pattern string) string {
	at := strings.IndexAny(pattern, anyLevel+anyLevels)
	if at < 0 {
		return pattern
	}
	return strings.TrimSuffix(pattern[:at], separator)
}
