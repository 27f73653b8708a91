package define

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"net"
	"slices"
	"strings"
	"time"

	"github.com/bargemq/barge/config"
	"github.com/bargemq/barge/ipc/control"
	"github.com/bargemq/barge/ipc/home"
	"github.com/bargemq/barge/ipc/secure"
)

var errHostUnchecked = errors.New("the edit has slow work to do first")

// hostChecks is what an edit needs of the host, and that may be slow: trying ports and reading password
// files. An attempt finds out what there is to do, and that is run before the next, outside every lock.
type hostChecks struct {
	listening, untried []config.Listener
	unread             []config.User

	tried  map[string]bool // addresses
	hashes map[passwordFile]string
}

type passwordFile struct {
	user string
	path config.Path
}

// setPasswords gives the users that the draft has changed the passwords in their files, as far as those are known.
func (h *hostChecks) setPasswords(d *Draft) {
	var users []config.User
	if d.whole {
		users = d.Users.Sorted()
	} else {
		change, _ := d.Change()
		users = change.Users.Set
	}
	h.unread = nil
	for _, u := range users {
		hash, read := h.hashes[passwordFile{u.Name, u.PasswordFile}]
		switch {
		case u.PasswordFile == "":
		case !read:
			h.unread = append(h.unread, u)
		default:
			u.PasswordHash = hash
			d.Put(u)
		}
	}
}

// check returns errHostUnchecked if there is anything to do.
func (h *hostChecks) check(d *Draft, change config.Change) error {
	if len(change.Listeners.Set)+len(change.Channels.Set)+len(h.unread) == 0 {
		return nil
	}
	d.lock.Lock()
	h.listening = d.definer.engine.Catalog().Listeners.Sorted()
	secured := d.definer.engine.Catalog().Secured()
	d.lock.Unlock()
	h.untried = nil
	for _, l := range change.Listeners.Set {
		if d.definer.triesPorts.Load() && !h.tried[l.Address] {
			h.untried = append(h.untried, l)
		}
	}
	if len(h.untried)+len(h.unread) > 0 {
		return errHostUnchecked
	}
	return d.checkCertificates(secured)
}

func (h *hostChecks) run(dir home.Dir) error {
	if h.tried == nil {
		h.tried = map[string]bool{}
		h.hashes = map[passwordFile]string{}
	}
	if err := tryNewPorts(h.listening, h.untried); err != nil {
		return err
	}
	for _, l := range h.untried {
		h.tried[l.Address] = true
	}
	for _, u := range h.unread {
		hash, err := u.HashOfFile(dir)
		if err != nil {
			return err
		}
		h.hashes[passwordFile{u.Name, u.PasswordFile}] = hash
	}
	return nil
}

// checkCertificates refuses new settings whose files will not do, and makes the manager's own key if any needs it.
func (d *Draft) checkCertificates(before map[string]config.Certificates) error {
	var problems config.Problems
	dir := d.definer.dir
	loaded := map[config.Certificates]error{}
	usesOwn := func(c config.Certificates) bool { return c.Certificate == "" }
	// If it had one, then a key that is missing is lost, and partners have its pin.
	hadOwn := slices.ContainsFunc(slices.Collect(maps.Values(before)), usesOwn)
	for name, certificates := range d.Secured() {
		err, known := loaded[certificates]
		if !known && usesOwn(certificates) && !hadOwn {
			_, err = secure.MakeOwn(dir.OwnKey())
		}
		if old, ok := before[name]; ok && old == certificates {
			continue // if they have gone bad, status says so
		}
		if !known && err == nil {
			_, err = certificates.Files(dir).Load()
		}
		loaded[certificates] = err
		if err != nil {
			problems = append(problems, config.Problem{Text: fmt.Sprintf("%s: %v", name, err)})
		}
	}
	if problems == nil {
		return nil
	}
	slices.SortFunc(problems, func(a, b config.Problem) int { return cmp.Compare(a.Text, b.Text) })
	return problems
}

// PortOf returns the port in an address, or the default if it has none.
func PortOf(address string) string {
	_, port, _ := net.SplitHostPort(config.WithPort(address))
	return port
}

// tryNewPorts refuses a change before it costs a listener that works.
func tryNewPorts(current, next []config.Listener) error {
	ctx, cancel := context.WithTimeout(context.Background(), 5*time.Second)
	defer cancel()
	for _, def := range next {
		address := config.WithPort(def.Address)
		port := PortOf(def.Address)
		if slices.ContainsFunc(current, func(l config.Listener) bool { return l.Address == def.Address }) {
			continue
		}
		if slices.ContainsFunc(current, func(l config.Listener) bool { return PortOf(l.Address) == port }) {
			address = strings.TrimSuffix(address, port) + "0" // we have the port, so try just the host
		}
		l, err := control.ListenTCP(ctx, control.Spec{Name: def.Name, Address: address})
		if err != nil {
			return err
		}
		_ = l.Close()
	}
	return nil
}
