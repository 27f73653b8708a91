package service

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"syscall"

	kardianos "github.com/kardianos/service"

	"github.com/bargemq/barge/config"
	initfiles "github.com/bargemq/barge/init"
	"github.com/bargemq/barge/ipc/home"
	"github.com/bargemq/barge/ipc/wire"
)

// An installation remembers how to take back each step that it has made.
type installation struct {
	Service
	owner syscall.Credential
	undo  []func() error
}

// Install makes the user, the directory and the unit, and has the service start at
// boot. If it fails, it leaves all as it was.
func (s Service) Install(options Options) error {
	if os.Geteuid() != 0 {
		return errNotRoot
	}
	// One that fails must not take back what another has made.
	lock, err := home.TryLock("/run/barge-install.lock")
	if err != nil {
		return fmt.Errorf("cannot install just now: %w: try again", err)
	}
	defer func() { _ = lock.Close() }()
	if err := s.installable(options); err != nil {
		return err
	}
	text, err := unitText(s.Dir, options)
	if err != nil {
		return err
	}
	i := &installation{Service: s}
	for _, step := range []func() error{
		i.addUser, i.makeDir, i.handOver,
		func() error { return i.tryAsUser(options.Program) },
		func() error { return i.addUnit(text) },
	} {
		if err := step(); err != nil {
			for _, undo := range slices.Backward(i.undo) {
				err = errors.Join(err, undo())
			}
			return err
		}
	}
	return nil
}

func (s Service) installable(options Options) error {
	status, err := s.Status()
	switch {
	case err != nil:
		return err
	case status.State != NotInstalled:
		return fmt.Errorf("%s is already installed, and is %s: to change it, `barge service uninstall` first, which keeps the messages", s.Unit, status.State)
	}
	if err := checkDedicated(s.Dir); err != nil {
		return err
	}
	if s.Dir.Running() {
		return fmt.Errorf("a manager is running in %s: `barge stop` it first", s.Dir)
	}
	return checkDefinitions(s.Dir, options.Name)
}

// checkDefinitions reads barge.toml, if there is one, as a start by that name would.
func checkDefinitions(dir home.Dir, name string) error {
	file, err := config.ReadFile(dir.Config(), config.TOML)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	if named := file.Catalog.Manager.Name; name != "" && named != "" && named != name {
		return wire.Errorf(wire.BadDefinition, "%s names the manager %s, not %s: correct it, or use -d", dir.Config(), named, name)
	}
	return nil
}

var managersFile = regexp.MustCompile(`^(data|keys|logs|run|barge\..*|store\.id|lost\+found|.*\.(toml|registry|mqsc|pem|crt|crl|key|password|restored))$`)

// checkDedicated keeps a slip such as `-d /etc` from giving away what is not a manager's.
func checkDedicated(dir home.Dir) error {
	if dir == home.SystemRoot {
		return fmt.Errorf("%s is where managers' directories go: use -m NAME", dir)
	}
	entries, err := os.ReadDir(string(dir))
	if errors.Is(err, fs.ErrNotExist) || err == nil && (inUsualPlace(dir) || dir.BelongsToService()) {
		return nil
	}
	for _, entry := range entries {
		if !managersFile.MatchString(entry.Name()) {
			return fmt.Errorf("all of %s would become user %s's, and %s there is not a manager's file: move it out, or name a directory of the manager's own",
				dir, home.ServiceUser, entry.Name())
		}
	}
	return err
}

func (i *installation) addUser() error {
	id := func(which string) (uint32, error) { // os/user reads only /etc/passwd
		text, err := run(exec.Command("id", which, home.ServiceUser))
		n, parseErr := strconv.ParseUint(text, 10, 32)
		return uint32(n), errors.Join(err, parseErr)
	}
	if _, err := id("-u"); err != nil {
		if _, err := run(exec.Command("sh", "-c", initfiles.AddUser)); err != nil {
			return fmt.Errorf("cannot make the user %s: %w", home.ServiceUser, err)
		}
		i.undo = append(i.undo, exec.Command("userdel", home.ServiceUser).Run)
	}
	var uidErr, gidErr error
	i.owner.Uid, uidErr = id("-u")
	i.owner.Gid, gidErr = id("-g")
	return errors.Join(uidErr, gidErr)
}

func (i *installation) makeDir() error {
	var missing []string
	for path := string(i.Dir); ; path = filepath.Dir(path) {
		if _, err := os.Lstat(path); !errors.Is(err, fs.ErrNotExist) {
			break
		}
		missing = append(missing, path)
	}
	before, _ := os.ReadDir(string(i.Dir)) // it may not exist
	i.undo = append(i.undo, func() error {
		after, _ := os.ReadDir(string(i.Dir))
		for _, entry := range after {
			if !slices.ContainsFunc(before, func(old fs.DirEntry) bool { return old.Name() == entry.Name() }) {
				_ = syscall.Rmdir(filepath.Join(string(i.Dir), entry.Name()))
			}
		}
		for _, path := range missing {
			_ = syscall.Rmdir(path) // Prepare may not have got so far
		}
		return nil
	})
	return i.Dir.Prepare()
}

// handOver gives the directory to the service's user. No link leads it outside.
func (i *installation) handOver() error {
	chown := func(path string, uid, gid uint32) error {
		root, err := os.OpenRoot(string(i.Dir))
		if err != nil {
			return err
		}
		return errors.Join(root.Lchown(path, int(uid), int(gid)), root.Close())
	}
	return fs.WalkDir(os.DirFS(string(i.Dir)), ".", func(path string, entry fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		info, err := entry.Info()
		if err == nil {
			err = chown(path, i.owner.Uid, i.owner.Gid)
		}
		if err != nil {
			return fmt.Errorf("cannot give %s to user %s: %w", i.Dir, home.ServiceUser, err)
		}
		was := info.Sys().(*syscall.Stat_t)
		i.undo = append(i.undo, func() error { return chown(path, was.Uid, was.Gid) })
		return nil
	})
}

// tryAsUser finds now what the user could not reach at the first start.
func (i *installation) tryAsUser(program string) error {
	try := func(dir string, args ...string) error {
		cmd := exec.Command(program, args...)
		cmd.Dir, cmd.SysProcAttr = dir, &syscall.SysProcAttr{Credential: &i.owner}
		_, err := run(cmd)
		return err
	}
	if err := try("/", "version"); err != nil {
		return fmt.Errorf("user %s cannot run %s: %w: install Barge where all can, as `make install` and the packages do", home.ServiceUser, program, err)
	}
	if try(string(i.Dir), "version") != nil {
		return fmt.Errorf("user %s cannot reach %s: open the directories above it with `chmod o+x`, or move it into %s", home.ServiceUser, i.Dir, home.SystemRoot)
	}
	if _, err := os.Stat(i.Dir.Config()); err == nil {
		if err := try("/", "check", i.Dir.Config()); err != nil {
			return wire.Errorf(wire.BadDefinition, "user %s cannot use the definitions:\n%v", home.ServiceUser, err)
		}
	}
	return nil
}

func (i *installation) addUnit(text string) error {
	i.undo = append(i.undo, func() error {
		// The library leaves its file if systemctl fails, in removing as in installing.
		if i.control(kardianos.Service.Uninstall, "") != nil {
			_ = os.Remove(i.unitFile())
		}
		return nil
	})
	if err := i.control(kardianos.Service.Install, text); err != nil {
		return fmt.Errorf("cannot install %s: %w", i.Unit, err)
	}
	return nil
}
