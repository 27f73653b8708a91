package service

import (
	"fmt"
	"path/filepath"
	"regexp"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/coreos/go-systemd/v22/unit"

	initfiles "github.com/bargemq/barge/init"
	"github.com/bargemq/barge/ipc/home"
)

// maxUnitName is systemd's limit.
const maxUnitName = 255

var plainName = regexp.MustCompile(`^\w[\w.-]*$`)

// UnitName names the service of the manager in dir. One in the usual place has the
// name that the packaged template gives it, and any other is named after its path.
func UnitName(dir home.Dir) string {
	instance := filepath.Base(string(dir))
	if !inUsualPlace(dir) || !plainName.MatchString(instance) {
		instance = unit.UnitNameEscape(string(dir))
	}
	return "barge@" + instance + ".service"
}

func inUsualPlace(dir home.Dir) bool { return filepath.Dir(string(dir)) == home.SystemRoot }

// Options say how a service runs its manager.
type Options struct {
	Program  string // the barge command
	Name     string // the manager's, if it was chosen by name
	IPCOwner bool   // whether it may use any user's System V queues
}

// unitText fits the packaged template to one manager.
func unitText(dir home.Dir, o Options) (string, error) {
	for _, path := range []string{string(dir), o.Program} {
		// Each of these means something in one of a unit's settings, or to kardianos/service.
		if !utf8.ValidString(path) || strings.ContainsAny(path, `"'\${}`) || strings.ContainsFunc(path, unicode.IsControl) {
			return "", fmt.Errorf("a unit cannot name %q: use a path without quotes, backslashes, dollars, braces or control characters", path)
		}
	}
	if len(UnitName(dir)) > maxUnitName {
		return "", fmt.Errorf("%s makes a unit's name of over %d characters: use a shorter path", dir, maxUnitName)
	}
	literal := strings.NewReplacer("%", "%%").Replace
	choice := "--dir=" + string(dir)
	if o.Name != "" && inUsualPlace(dir) {
		choice = "--manager=" + o.Name
	}
	capabilities := "CAP_NET_BIND_SERVICE"
	if o.IPCOwner {
		capabilities += " CAP_IPC_OWNER"
	}
	return strings.NewReplacer(
		"/usr/bin/barge", literal(o.Program),
		"/var/lib/barge/%i", literal(string(dir)),
		"--manager=%i", `"`+literal(choice)+`"`,
		// Unlike StateDirectory, this does not put an empty directory in the place of a lost one.
		"StateDirectory=barge/%i\nStateDirectoryMode=0711", `ReadWritePaths="`+literal(string(dir))+`"`,
		"CAP_NET_BIND_SERVICE", capabilities,
	).Replace(initfiles.Unit), nil
}
