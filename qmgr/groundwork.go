package qmgr

import (
	"cmp"
	"context"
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

// groundwork is what an edit needs of the host, and that may be slow: trying ports and reading password
// files. An attempt finds out what there is to do, and that is done before the next, with no lock held.
type groundwork struct {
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
func (g *groundwork) setPasswords(d *draft) {
	var users []config.User
	if d.whole {
		users = d.Users.Sorted()
	} else {
		change, _ := d.Change()
		users = change.Users.Set
	}
	g.unread = nil
	for _, u := range users {
		hash, read := g.hashes[passwordFile{u.Name, u.PasswordFile}]
		switch {
		case u.PasswordFile == "":
		case !read:
			g.unread = append(g.unread, u)
		default:
			u.PasswordHash = hash
			d.Put(u)
		}
	}
}

// check returns errNotReady if there is anything to do.
func (g *groundwork) check(d *draft, change config.Change) error {
	if len(change.Listeners.Set)+len(change.Channels.Set)+len(g.unread) == 0 {
		return nil
	}
	d.lock.Lock()
	g.listening = d.server.catalog().Listeners.Sorted()
	secured := d.server.catalog().Secured()
	d.lock.Unlock()
	g.untried = nil
	for _, l := range change.Listeners.Set {
		if d.server.serving.Load() && !g.tried[l.Address] {
			g.untried = append(g.untried, l)
		}
	}
	if len(g.untried)+len(g.unread) > 0 {
		return errNotReady
	}
	return d.checkCertificates(secured)
}

func (g *groundwork) do(dir home.Dir) error {
	if g.tried == nil {
		g.tried, g.hashes = map[string]bool{}, map[passwordFile]string{}
	}
	if err := tryNewPorts(g.listening, g.untried); err != nil {
		return err
	}
	for _, l := range g.untried {
		g.tried[l.Address] = true
	}
	for _, u := range g.unread {
		hash, err := u.HashOfFile(dir)
		if err != nil {
			return err
		}
		g.hashes[passwordFile{u.Name, u.PasswordFile}] = hash
	}
	return nil
}

// checkCertificates refuses new settings whose files will not do, and makes the manager's own key if any needs it.
func (d *draft) checkCertificates(before map[string]config.Certificates) error {
	var problems config.Problems
	dir, loaded := d.server.child.Dir, map[config.Certificates]error{}
	usesOwn := func(c config.Certificates) bool { return c.Certificate == "" }
	// If it had one, then a key that is missing is lost, and partners have its pin.
	hadOwn := slices.ContainsFunc(slices.Collect(maps.Values(before)), usesOwn)
	for name, certificates := range d.Secured() {
		err, known := loaded[certificates]
		if !known && usesOwn(certificates) && !hadOwn {
			_, err = secure.MakeOwn(dir.OwnKey())
		}
		if old, had := before[name]; had && old == certificates {
			continue // if they have gone bad, status says so
		}
		if !known && err == nil {
			_, err = certificates.Files(dir).Load()
		}
		if loaded[certificates] = err; err != nil {
			problems = append(problems, config.Problem{Text: fmt.Sprintf("%s: %v", name, err)})
		}
	}
	if problems == nil {
		return nil
	}
	slices.SortFunc(problems, func(a, b config.Problem) int { return cmp.Compare(a.Text, b.Text) })
	return problems
}

func portOf(address string) string {
	_, port, _ := net.SplitHostPort(config.WithPort(address))
	return port
}

// tryNewPorts refuses a change before it costs a listener that works.
func tryNewPorts(current, next []config.Listener) error {
	ctx, cancel := context.WithTimeout(context.Background(), 5*time.Second)
	defer cancel()
	for _, def := range next {
		address, port := config.WithPort(def.Address), portOf(def.Address)
		if slices.ContainsFunc(current, func(l config.Listener) bool { return l.Address == def.Address }) {
			continue
		}
		if slices.ContainsFunc(current, func(l config.Listener) bool { return portOf(l.Address) == port }) {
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
