package doctor

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"

	"github.com/bargemq/barge/config"
	"github.com/bargemq/barge/config/mqsc"
)

func (e *exam) definitions() {
	path := e.Dir.Config()
	file, err := mqsc.ReadFile(path, config.TOML)
	if errors.Is(err, fs.ErrNotExist) {
		e.ok("there is no %s, and none is needed", path)
		return
	} else if err != nil {
		e.mistakes(Attention, err, "correct it, or the manager will neither start nor reload")
		return
	}
	alone, err := file.Check()
	if e.Running == nil {
		e.catalog = alone
	}
	if stored, _ := os.ReadDir(e.Dir.Data()); err != nil && len(stored) > 0 {
		e.mistakes(Note, err, "correct it, unless a command has defined what it lacks")
	} else if err != nil {
		e.mistakes(Attention, err, "correct it, or the manager will not start")
	}
	for _, warning := range slices.Concat(file.Warnings, file.Ignored()) {
		e.report(Note, warning, "edit the file, unless that is as you meant")
	}
	if e.Running == nil && err == nil {
		for _, warning := range alone.Warnings() {
			e.advised(Note, warning)
		}
	}
	for _, u := range e.catalog.Users.Sorted() {
		if u.PasswordFile == "" {
			continue
		}
		if _, err := config.ReadPassword(u.PasswordFile.In(e.Dir)); err != nil {
			e.report(Attention, fmt.Sprintf("user %s: %v", u.Name, err), "put the password in that file, or correct password_file")
		}
	}
	e.otherwiseOK("%s is valid", path)
}

func (e *exam) mistakes(verdict Verdict, err error, fix string) {
	problems, located := errors.AsType[config.Problems](err)
	if !located {
		e.report(verdict, err.Error(), fix)
	}
	for _, problem := range problems {
		e.report(verdict, problem.String(), fix)
	}
}
