package home

import (
	"fmt"
	"net/url"
	"os"
	"os/user"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"
)

const (
	// SystemRoot is where root's managers are made.
	SystemRoot = "/var/lib/barge"
	// ServiceUser is the system user that services run as.
	ServiceUser = "barge"
)

// BelongsToService reports whether ServiceUser owns the directory.
func (d Dir) BelongsToService() bool {
	var stat unix.Stat_t
	u, err := user.Lookup(ServiceUser)
	return err == nil && unix.Stat(string(d), &stat) == nil && u.Uid == fmt.Sprint(stat.Uid)
}

// Roots lists the places for managers, starting with where this user's are made.
func Roots() []string {
	state := os.Getenv("XDG_STATE_HOME")
	if !filepath.IsAbs(state) {
		userHome, err := os.UserHomeDir()
		if err != nil {
			return []string{SystemRoot}
		}
		state = filepath.Join(userHome, ".local", "state")
	}
	if os.Geteuid() == 0 {
		return []string{SystemRoot, filepath.Join(state, "barge")}
	}
	return []string{filepath.Join(state, "barge"), SystemRoot}
}

// Named returns the directory of the manager with that name or, if there is
// none, where it would be made.
func Named(name string) Dir {
	escaped := url.PathEscape(name)
	if rest, hidden := strings.CutPrefix(escaped, "."); hidden {
		escaped = "%2E" + rest
	}
	for _, root := range Roots() {
		if _, err := os.Stat(filepath.Join(root, escaped)); err == nil {
			return Dir(filepath.Join(root, escaped))
		}
	}
	return Dir(filepath.Join(Roots()[0], escaped))
}

// Only returns the one manager in the usual places, or "" if there is none.
func Only() (Dir, error) {
	var found []string
	for _, root := range Roots() {
		entries, _ := os.ReadDir(root) // a place that is absent or closed to us holds none
		for _, entry := range entries {
			path := filepath.Join(root, entry.Name())
			if info, err := os.Stat(path); err == nil && info.IsDir() && !strings.HasPrefix(entry.Name(), ".") && entry.Name() != "lost+found" {
				found = append(found, path)
			}
		}
	}
	if len(found) > 1 {
		return "", fmt.Errorf("there are several managers (%s): choose one with -m NAME or -d DIR", strings.Join(found, ", "))
	}
	return Dir(strings.Join(found, "")), nil
}
