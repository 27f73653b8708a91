// Package names says what an object, a user or a key may be called, and reads the address of a queue.
package names

import (
	"errors"
	"fmt"
	"strings"
	"unicode"
	"unicode/utf8"
)

const (
	// Max is the longest name of a manager, collection, queue, channel or listener.
	Max = 48
	// MaxText is the longest free text, such as a description or a user's name, in bytes.
	MaxText = 255
	// Anonymous is the grantee that stands for everyone.
	Anonymous = "ANONYMOUS"
	// SitePrefix begins the name of the user that a joined site's messages are put as.
	SitePrefix = "site:"
)

// Check refuses a name that no object can have.
func Check(name string) error {
	if name == "" {
		return errors.New("a name is missing")
	}
	for _, r := range name {
		alphanumeric := 'A' <= r && r <= 'Z' || 'a' <= r && r <= 'z' || '0' <= r && r <= '9'
		if !alphanumeric && !strings.ContainsRune("._/%-", r) {
			return fmt.Errorf("the name %.64q has %q: use only A-Z a-z 0-9 . _ / %% and -", name, r)
		}
	}
	if len(name) > Max {
		return fmt.Errorf("the name %.64q has %d characters: use at most %d", name, len(name), Max)
	}
	return nil
}

// CheckQueue refuses what is not of the form [COLLECTION:]QUEUE.
func CheckQueue(name string) error {
	if collection, queue, ok := strings.Cut(name, ":"); ok {
		if err := Check(collection); err != nil {
			return err
		}
		name = queue
	}
	return Check(name)
}

// CheckText refuses what is not one short line.
func CheckText(text string) error {
	if len(text) > MaxText || strings.ContainsFunc(text, unicode.IsControl) {
		return fmt.Errorf("must be one line of at most %d bytes", MaxText)
	}
	return nil
}

// CheckGrantee refuses a name that neither a user nor a group can have.
func CheckGrantee(name string) error {
	switch {
	case name == "":
		return errors.New("a name is missing")
	case strings.EqualFold(name, Anonymous):
		return errors.New(Anonymous + " stands for everyone: choose another name")
	}
	return CheckText(name)
}

// CheckUser refuses a name with which no user can be defined.
func CheckUser(name string) error {
	if strings.HasPrefix(name, SitePrefix) {
		return fmt.Errorf("%.64q begins with %s, which is for joined sites: choose another name", name, SitePrefix)
	}
	return CheckGrantee(name)
}

// CanonicalKey returns a setting's key in lower case, with _ for -.
func CanonicalKey(key string) string { return strings.ReplaceAll(strings.ToLower(key), "-", "_") }

// CheckUTF8 refuses a name that JSON would change.
func CheckUTF8(name string) error {
	if !utf8.ValidString(name) {
		return errors.New("must be UTF-8 text")
	}
	return nil
}
