package doctor

import (
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/bargemq/barge/ipc/sysv"
)

func (e *exam) permissions() {
	dir, name := string(e.Dir), sysv.UserName(e.uid)
	e.forbid(dir, 0o022, "others can replace the manager's files", "go-w")
	e.forbid(e.Dir.Config(), 0o022, "others can grant themselves anything", "go-w")
	for _, file := range []string{e.Dir.DataLock(), e.Dir.OwnKey(), e.Dir.Log(), e.Dir.Lock()} {
		part := filepath.Dir(file)
		e.forbid(part, 0o077, "others can reach what is private to the manager", "700")
		if stray := e.unusableIn(part); stray != "" {
			e.report(Attention, fmt.Sprintf("%s cannot write %s", name, stray), fmt.Sprintf("run `chown -R %s %s && chmod -R u+rwX %[2]s`", name, quoted(part)))
		}
	}
	if info, err := os.Stat(e.Dir.Config()); err == nil && e.uid != 0 && ownerOf(info) != e.uid && info.Mode()&0o044 == 0 {
		e.report(Attention, fmt.Sprintf("%s cannot read %s", name, e.Dir.Config()), fmt.Sprintf("run `chown %s %s`", name, quoted(e.Dir.Config())))
	}
	for _, secret := range e.secrets() {
		e.forbid(secret, 0o006, "anyone who can reach it has the secret", "o-rw")
	}
	e.otherwiseOK("the files are private to %s, who can write them", name)
}

// forbid passes over a file that is missing, which is another subject's business.
func (e *exam) forbid(path string, bits fs.FileMode, danger, mode string) {
	if info, err := os.Stat(path); err == nil && info.Mode()&bits != 0 {
		e.report(Attention, fmt.Sprintf("%s has mode %04o, so %s", path, uint32(info.Mode().Perm()), danger), fmt.Sprintf("run `chmod %s %s`", mode, quoted(path)))
	}
}

// unusableIn finds what was left by, say, running the manager once as root.
func (e *exam) unusableIn(dir string) string {
	paths := []string{dir}
	entries, _ := os.ReadDir(dir)
	for _, entry := range entries {
		if entry.Name() != "lost+found" {
			paths = append(paths, filepath.Join(dir, entry.Name()))
		}
	}
	for _, path := range paths {
		if info, err := os.Stat(path); err == nil && e.uid != 0 && (ownerOf(info) != e.uid || info.Mode()&0o600 != 0o600) {
			return path
		}
	}
	return ""
}

func (e *exam) secrets() []string {
	paths := map[string]bool{}
	for _, certificates := range e.catalog.Secured() {
		paths[certificates.Files(e.Dir).PrivateKey] = true
	}
	for _, u := range e.catalog.Users {
		paths[u.PasswordFile.In(e.Dir)] = true
	}
	return slices.Sorted(maps.Keys(paths))
}

// quoted makes a path safe to paste into a shell.
func quoted(path string) string { return "'" + strings.ReplaceAll(path, "'", `'\''`) + "'" }
