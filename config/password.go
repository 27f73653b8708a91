package config

import (
	"fmt"
	"io"
	"os"
	"strings"

	"golang.org/x/crypto/bcrypt"

	"github.com/bargemq/barge/ipc/home"
)

const (
	// PasswordCost takes about a tenth of a second.
	PasswordCost = 11
	maxPassword  = 72 // all that bcrypt reads
)

// ReadPassword reads a file of one line.
func ReadPassword(path string) (string, error) {
	f, err := os.Open(path)
	if err != nil {
		return "", err
	}
	defer func() { _ = f.Close() }()
	return DecodePassword(f, path)
}

// DecodePassword is ReadPassword for what is open already.
func DecodePassword(f io.Reader, path string) (string, error) {
	text, err := DecodeText(f, path)
	if password := strings.TrimRight(text, "\n"); err != nil || password != "" && !strings.Contains(password, "\n") {
		return password, err
	}
	return "", Problems{{Path: path, Text: "a password must be one line, and not an empty one"}}
}

// HashPassword returns what is stored of a password.
func HashPassword(password string) (string, error) {
	if password == "" || len(password) > maxPassword {
		return "", Problems{{Text: fmt.Sprintf("the password has %d bytes: use 1 to %d", len(password), maxPassword)}}
	}
	hash, err := bcrypt.GenerateFromPassword([]byte(password), PasswordCost)
	return string(hash), err
}

// PasswordMatches is slow on purpose.
func PasswordMatches(hash, password string) bool {
	return len(password) <= maxPassword && bcrypt.CompareHashAndPassword([]byte(hash), []byte(password)) == nil
}

// CheckHash refuses what HashPassword did not make.
func CheckHash(hash string) error {
	if cost, err := bcrypt.Cost([]byte(hash)); err != nil || cost != PasswordCost {
		return Problems{{Text: "that is not a password's hash: use `barge user password`"}}
	}
	return nil
}

// HashOfFile returns the hash for the password in u's file: u's own, if that still fits.
func (u User) HashOfFile(dir home.Dir) (hash string, err error) {
	password, err := ReadPassword(u.PasswordFile.In(dir))
	if hash = u.PasswordHash; err == nil && !PasswordMatches(hash, password) {
		hash, err = HashPassword(password)
	}
	if err != nil {
		return "", Problems{{Text: fmt.Sprintf("user %q: password_file: %v", u.Name, err), kind: userKind, name: u.Name, key: "password_file"}}
	}
	return hash, nil
}
