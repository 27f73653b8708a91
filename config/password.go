package config

import (
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/bargemq/barge/config/internal/password"
	"github.com/bargemq/barge/ipc/home"
)

// PasswordCost takes about a tenth of a second.
const PasswordCost = password.Cost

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
	if err != nil {
		return "", err
	}
	line := strings.TrimRight(text, "\n")
	if line == "" || strings.Contains(line, "\n") {
		return "", Problems{{Path: path, Text: "a password must be one line, and not an empty one"}}
	}
	return line, nil
}

// HashPassword returns what is stored of a password.
func HashPassword(plain string) (string, error) {
	if err := password.Check(plain); err != nil {
		return "", Problems{{Text: err.Error()}}
	}
	return password.Hash(plain)
}

// PasswordMatches is slow on purpose.
func PasswordMatches(hash, plain string) bool { return password.Matches(hash, plain) }

// CheckHash refuses what HashPassword did not make.
func CheckHash(hash string) error {
	if !password.IsHash(hash) {
		return Problems{{Text: "that is not a password's hash: use `barge user password`"}}
	}
	return nil
}

// HashOfFile returns the hash for the password in u's file: u's own, if that still fits.
func (u User) HashOfFile(dir home.Dir) (hash string, err error) {
	plain, err := ReadPassword(u.PasswordFile.In(dir))
	hash = u.PasswordHash
	if err == nil && !PasswordMatches(hash, plain) {
		hash, err = HashPassword(plain)
	}
	if err != nil {
		text := fmt.Sprintf("user %q: password_file: %v", u.Name, err)
		return "", Problems{{Text: text, kind: userKind, name: u.Name, key: "password_file"}}
	}
	return hash, nil
}
