package kernel

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/user"
	"slices"
	"strconv"

	"github.com/bargemq/barge/config"
	"github.com/bargemq/barge/ipc/claim"
	"github.com/bargemq/barge/ipc/sysv"
)

// defaultMode lets in only programs that run as the queue's owner.
const defaultMode = 0o600

var errAbsent = errors.New("the System V queue does not exist")

// find describes the queue that l means. With errAbsent it still gives the key.
func find(l config.Locator) (info sysv.Info, err error) {
	id, key := sysv.Queue(l.ID), l.Key
	if l.FtokPath != "" {
		if key, err = sysv.Ftok(l.FtokPath, byte(l.FtokID)); err != nil {
			return info, fmt.Errorf("%w: correct ftok_path, or make that file", err)
		}
	}
	if l.ID < 0 {
		id, err = sysv.Open(key)
	}
	if err == nil {
		info, err = id.Describe()
	}
	if errors.Is(err, fs.ErrNotExist) || sysv.IsRemoved(err) {
		return sysv.Info{Key: key}, errAbsent
	}
	return info, err
}

// awaited reports whether find failed only because a program has yet to make the queue.
func awaited(def config.Queue, err error) bool {
	return def.ID == nil && !def.Creates() && (errors.Is(err, errAbsent) || errors.Is(err, fs.ErrNotExist))
}

// checkQueue tries all that attach would do, given what find returned.
func (s *Set) checkQueue(def config.Queue, info sysv.Info, found error, claimed bool) error {
	if _, err := claim.Locate(""); err != nil {
		return err
	}
	want, err := configured(def, info)
	bits, stated := def.Mode.Bits()
	switch {
	case err != nil:
		return err
	case stated && bits&defaultMode != defaultMode && os.Geteuid() != 0 && (found != nil || info.Mine()):
		return fmt.Errorf("mode %s would shut Barge out: let the owner read and write, as 0660 does", def.Mode)
	case found == nil:
		if err := s.checkAdoptable(def, info, claimed); err != nil {
			return err
		}
		if want == info {
			return checkAccess(def, info)
		} else if !info.Mine() {
			return errNotOurs(info)
		}
	case errors.Is(found, errAbsent) && def.ID != nil:
		return fmt.Errorf("there is no System V queue with id %d: see `barge ipcs`", *def.ID)
	case !errors.Is(found, errAbsent) && !awaited(def, found):
		return found
	}
	return checkSize(want.Size)
}

func checkAccess(def config.Queue, info sysv.Info) error {
	_, err := info.ID.Stat()
	onlyRead := slices.Contains(def.Forwarded(), sysv.Selector{})
	if err == nil && !onlyRead && info.Key != sysv.Private {
		err = sysv.CheckWritable(info.Key)
	}
	return explain(info.ID, err)
}

// checkSize finds out whether we may exceed kernel.msgmnb by trying it on a scratch queue.
func checkSize(size int64) error {
	if size <= sysv.ReadLimits().QueueBytes {
		return nil
	}
	scratch, err := sysv.Create(sysv.Private, defaultMode)
	if err != nil {
		return err
	}
	info, err := scratch.Stat()
	if info.Size = size; err == nil {
		err = set(info)
	}
	return errors.Join(err, scratch.Remove())
}

// checkAdoptable keeps a stranger who takes a key first from getting its messages.
func (s *Set) checkAdoptable(def config.Queue, info sysv.Info, claimed bool) error {
	if def.ID != nil && info.Key != sysv.Private {
		return fmt.Errorf("the System V queue with id %d has a key, and its id may change: name it with key = %s", info.ID, info.Key)
	}
	for _, c := range claim.All() {
		credible := c.Author == info.Creator || c.Author == 0 || int(c.Author) == os.Geteuid()
		switch {
		case !c.Covers(info) || !credible:
		case c.Queue == "":
			return fmt.Errorf("the System V queue with id %d is the control queue of the manager in %s: choose another", info.ID, c.Dir)
		case def.Forward != "" && c.Forwards && !c.Released && c.Dir != s.dir && c.Dir.Running():
			return fmt.Errorf("the manager in %s forwards from key %s already, and must be its only reader: choose another key", c.Dir, info.Key)
		}
	}
	owner, _ := userID(def.Owner)
	if !claimed && int(info.Creator) != os.Geteuid() && (def.Owner == "" || owner != info.Creator) {
		creator := sysv.UserName(info.Creator)
		return fmt.Errorf("the System V queue with id %d (key %s) was made by user %s: if it is the right one, set owner = %q; if not, choose another key",
			info.ID, info.Key, creator, creator)
	}
	return nil
}

// explain adds the fix to a refusal by the queue's permissions.
func explain(id sysv.Queue, err error) error {
	if !errors.Is(err, fs.ErrPermission) {
		return err
	}
	info, _ := id.Describe()
	return fmt.Errorf("the System V queue with id %d belongs to %s with mode %04o, and user %s may not read and write it: widen its mode, or give Barge CAP_IPC_OWNER",
		id, sysv.UserName(info.Owner), info.Mode, sysv.UserName(uint32(os.Geteuid())))
}

// configured returns info with whatever def states.
func configured(def config.Queue, info sysv.Info) (_ sysv.Info, err error) {
	if bits, stated := def.Mode.Bits(); stated {
		info.Mode = bits
	}
	if def.Size != 0 {
		info.Size = int64(def.Size)
	}
	if def.Owner != "" {
		if info.Owner, err = userID(def.Owner); err != nil {
			return info, err
		}
	}
	if def.Group != "" {
		info.Group, err = groupID(def.Group)
	}
	return info, err
}

func set(want sysv.Info) error {
	err := want.ID.Set(want)
	if !errors.Is(err, fs.ErrPermission) {
		return err
	}
	if limit := sysv.ReadLimits().QueueBytes; want.Size > limit {
		return fmt.Errorf("size %d is over kernel.msgmnb, which is %d: raise it with `sysctl -w kernel.msgmnb=%[1]d`", want.Size, limit)
	}
	return errNotOurs(want)
}

func errNotOurs(info sysv.Info) error {
	return fmt.Errorf("only its creator %s, its owner or root may change System V queue %d: leave out mode, group and size, or match them",
		sysv.UserName(info.Creator), info.ID)
}

func userID(name string) (uint32, error) {
	if u, err := user.Lookup(name); err == nil {
		name = u.Uid
	}
	return numericID("owner", "user", name)
}

func groupID(name string) (uint32, error) {
	if g, err := user.LookupGroup(name); err == nil {
		name = g.Gid
	}
	return numericID("group", "group", name)
}

func numericID(key, kind, text string) (uint32, error) {
	id, err := strconv.ParseUint(text, 10, 32)
	if err != nil || id == 1<<32-1 {
		return 0, fmt.Errorf("%s: this host has no %s %q: correct the name, or give the number", key, kind, text)
	}
	return uint32(id), nil
}
