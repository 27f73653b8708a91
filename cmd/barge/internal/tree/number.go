package tree

import (
	"errors"
	"fmt"
	"io/fs"
	"path"
	"strconv"
	"strings"
)

const (
	// MaxName is the longest name that Linux's file systems take, in bytes.
	MaxName = 255
	// maxExtension tells an extension from the rest of a name that merely has a dot in it.
	maxExtension = 16
	maxNumber    = 1 << 30
	// maxRaces is how often another program may take a free name before we do.
	maxRaces = 100
)

// Numbered returns the name of the nth file that wants a name: n.csv, n.2.csv, n.3.csv and so on.
func Numbered(name string, n int) string {
	if n == 1 {
		return name
	}
	extension := path.Ext(name)
	if extension == name || len(extension) > maxExtension {
		extension = ""
	}
	stem := strings.TrimSuffix(name, extension)
	ending := "." + strconv.Itoa(n) + extension
	if len(stem)+len(ending) > MaxName {
		stem = strings.ToValidUTF8(stem[:MaxName-len(ending)], "")
	}
	return stem + ending
}

// MoveToFreeName moves a file into another folder, under the name that it wants or else a numbered one.
// It calls announce, unless that is nil, with each name before it tries it. The caller syncs.
func (d *Dir) MoveToFreeName(name string, to *Dir, wanted string, announce func(string) error) (string, error) {
	for try := 1; ; try++ {
		free, err := to.freeName(wanted)
		if err == nil && announce != nil {
			err = announce(free)
		}
		if err != nil {
			return "", err
		}
		err = d.Move(name, to, free)
		if !errors.Is(err, fs.ErrExist) || try == maxRaces {
			return free, err
		}
	}
}

// freeName finds a free number that follows a taken one. It doubles and then halves, so that years
// of one name cost a few looks.
func (d *Dir) freeName(wanted string) (string, error) {
	taken := 0
	free := 0 // until one is found
	for free != taken+1 {
		n := (taken + free) / 2
		if free == 0 {
			n = max(2*taken, 1)
		}
		if n > maxNumber {
			return "", fmt.Errorf("%s has no number left for %s: move some of its files", d.Name(), wanted)
		}
		has, err := d.Has(Numbered(wanted, n))
		switch {
		case err != nil:
			return "", err
		case has:
			taken = n
		default:
			free = n
		}
	}
	return Numbered(wanted, free), nil
}
