package qmgr

import (
	"crypto/rand"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strings"
	"time"

	"github.com/bargemq/barge/config"
	"github.com/bargemq/barge/ipc/admin"
	"github.com/bargemq/barge/ipc/secure"
)

const (
	siteListener    = "SITES"
	longestLifetime = 366 * 24 * time.Hour
)

func (s *server) ownPin() (string, error) {
	s.editing.Lock()
	defer s.editing.Unlock()
	return secure.MakeOwn(s.child.Dir.OwnKey())
}

func (c call) key() error {
	pin, err := c.server.ownPin()
	if err != nil {
		return err
	}
	return reply(c, admin.OwnKey{Pin: pin})
}

func (c call) invite() (admin.Changed, error) {
	for address := range strings.SplitSeq(c.Site.Address, ",") {
		host, _ := loopback(strings.TrimSpace(address))
		if err := config.CheckHostPort(strings.TrimSpace(address)); err != nil {
			return admin.Changed{}, config.Problems{{Text: "address: " + err.Error()}}
		} else if ip, _ := netip.ParseAddr(host); ip.IsUnspecified() {
			return admin.Changed{}, config.Problems{{Text: fmt.Sprintf("address: %s cannot be dialled: give this host's name or address as the other site knows it", host)}}
		}
	}
	addresses := config.Addresses(c.Site.Address).List()
	if c.Site.Lifetime <= 0 || c.Site.Lifetime > longestLifetime {
		return admin.Changed{}, config.Problems{{Text: "expires: must be more than 0, and at most 8784h, which is a year"}}
	}
	pin, err := c.server.ownPin()
	if err != nil {
		return admin.Changed{}, err
	}
	token := config.Token{Site: c.Name, Address: strings.Join(addresses, ", "), Pin: pin, Secret: rand.Text()}
	var warnings []string
	result, err := c.define(func(d *draft) error {
		token.Inviter = d.Manager.Name
		warnings = nil
		for _, address := range addresses {
			warnings = append(warnings, d.listenAt(address)...)
		}
		return d.Invite(token, time.Now().Add(c.Site.Lifetime), c.Site.Queues)
	})
	result.Token, result.Warnings = token.Text(), append(result.Warnings, warnings...)
	return result, err
}

func loopback(address string) (host string, is bool) {
	host, _, _ = net.SplitHostPort(config.WithPort(address))
	ip, _ := netip.ParseAddr(host)
	return host, host == "localhost" || ip.IsLoopback()
}

// listenAt adds a listener on an address's port, unless there is one.
func (d *draft) listenAt(address string) (warnings []string) {
	host, local := loopback(address)
	for _, l := range d.Listeners.Sorted() {
		if portOf(l.Address) != portOf(address) {
			continue
		}
		if _, onlyLocal := loopback(l.Address); onlyLocal && !local || len(l.Allow) > 0 || !slices.Contains(l.Protocols, config.Native) {
			warnings = append(warnings, fmt.Sprintf("listener %s has that port already, and its address, allow list or protocols may keep the site out: see `barge listener show %[1]s`", l.Name))
		}
		return warnings
	}
	name := siteListener
	if _, taken := d.Listeners[name]; taken {
		name += "." + portOf(address)
	}
	if !local {
		host = "0.0.0.0" // which takes IPv6 too
	}
	l := config.NewListener(name, config.FromCommand)
	l.Address, l.TLS, l.LoginRequired = net.JoinHostPort(host, portOf(address)), true, true
	d.Put(l)
	return nil
}

func (c call) join() (admin.Changed, error) {
	token, err := config.ParseToken(c.Site.Token)
	if err != nil {
		return admin.Changed{}, err
	}
	declared, _ := config.ReadFile(c.server.child.Dir.Config(), config.TOML) // a broken one is for reload to report
	return c.define(func(d *draft) error {
		working, _ := d.channel(config.ChannelBetween(token.Site, token.Inviter)) // if there is one
		if working.State == admin.Running && !slices.Contains(working.Peers, secure.Peer(token.Pin)) {
			return config.Problems{{Text: fmt.Sprintf("this site is connected to %s, and the token is from another manager of that name: "+
				"if that is meant, run `barge revoke --site %[1]s` first", token.Inviter)}}
		}
		if name := d.Manager.Name; name != token.Site && (name != config.DefaultManagerName || declared != nil && declared.Catalog.Manager.Name != "") {
			return config.Problems{{Text: fmt.Sprintf("the token is for a manager named %s, and this is %s: have %[2]s invited, or join in a new directory with -d", token.Site, name)}}
		}
		d.Manager.Name = token.Site
		return d.Join(token, c.Site.Queues)
	})
}

// redeem holds up no command for a stranger whose secret will not do.
func (c call) redeem() error {
	s, name := c.server, c.hello.Name
	redeem := func(catalog *config.Catalog) error { return catalog.Redeem(name, c.Site.Token, c.Site.Pin, time.Now()) }
	trial := config.NewCatalog()
	s.Lock()
	trial.Manager, trial.Channels[name] = s.catalog().Manager, s.catalog().Channels[name]
	s.Unlock()
	if err := redeem(trial); err != nil {
		return err
	}
	result, err := s.define(&edit{make: func(d *draft) error { return redeem(d.Catalog) }})
	if len(result.Changes) > 0 {
		c.server.child.Log.Info().Str("channel", c.hello.Name).Str("from", c.Site.Address).Str("pin", string(c.Site.Pin)).Msg("a site has joined with its token")
	}
	return err
}

func (c call) revokeSite() (admin.Changed, error) {
	return c.define(func(d *draft) error {
		d.done = []string{"revoked site " + c.Name}
		return d.RevokeSite(c.Name)
	})
}
