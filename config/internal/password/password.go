// Package password makes the hash that is stored of a password, and checks a password against it.
package password

import (
	"fmt"

	"golang.org/x/crypto/bcrypt"
)

const (
	// Cost takes about a tenth of a second.
	Cost      = 11
	maxLength = 72 // all that bcrypt reads
)

// Check refuses a password that is empty, or that a hash could not cover in full.
func Check(password string) error {
	if password == "" || len(password) > maxLength {
		return fmt.Errorf("the password has %d bytes: use 1 to %d", len(password), maxLength)
	}
	return nil
}

// Hash returns what is stored of a password that has passed Check.
func Hash(password string) (string, error) {
	hash, err := bcrypt.GenerateFromPassword([]byte(password), Cost)
	return string(hash), err
}

// Matches is slow on purpose.
func Matches(hash, password string) bool {
	return len(password) <= maxLength && bcrypt.CompareHashAndPassword([]byte(hash), []byte(password)) == nil
}

// IsHash reports whether Hash could have returned text.
func IsHash(text string) bool {
	cost, err := bcrypt.Cost([]byte(text))
	return err == nil && cost == Cost
}
