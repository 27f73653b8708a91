// Package console makes the link that signs one browser in to a manager's web console. It is barge console.
package console

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"time"

	"github.com/bargemq/barge/cmd/barge/internal/display"
	"github.com/bargemq/barge/cmd/barge/internal/manager"
	"github.com/bargemq/barge/config"
	"github.com/bargemq/barge/ipc/admin"
)

type link struct {
	URL     string    `json:"url"`
	User    string    `json:"user"`
	Expires time.Time `json:"expires"`
}

// PrintLink prints a link to the named listener or, given nil, to the first that can take a session.
func PrintLink(mgr *manager.Handle, listener *string, asJSON bool) error {
	if _, err := mgr.Dir(); err != nil { // it works only at the manager's own host
		return err
	}
	code, err := manager.AskOne[admin.SignInCode](mgr, admin.Request{Verb: admin.ConsoleLink})
	if err != nil {
		return err
	}
	origin, err := chooseOrigin(code.Listeners, listener)
	if err != nil {
		return err
	}
	// A browser does not send the part after #, so no proxy logs it and no preview spends it.
	l := link{URL: origin + "/#code=" + code.Code, User: code.User, Expires: code.Expires}
	if asJSON {
		return display.JSON(l)
	}
	display.Notef("this link signs one browser in as %s, within %.0f minutes", l.User, time.Until(l.Expires).Minutes())
	return display.Line(l.URL)
}

func chooseOrigin(listeners []admin.WebAddress, name *string) (string, error) {
	if name != nil {
		listeners = slices.DeleteFunc(listeners, func(l admin.WebAddress) bool { return l.Listener != *name })
		if len(listeners) == 0 {
			return "", fmt.Errorf("no listener named %.64q speaks http: see `barge listener list`", *name)
		}
	}
	if len(listeners) == 0 {
		return "", errors.New("no listener speaks http: " +
			"define one, with `barge listener define WEB --address 127.0.0.1:9414 --protocols http`")
	}
	for _, l := range listeners {
		if origin, ok := originOf(l); ok {
			return origin, nil
		}
	}
	return "", fmt.Errorf("listener %s has no TLS and is not on loopback, so others could read a session: "+
		"run `barge listener alter %[1]s --tls`", listeners[0].Listener)
}

func originOf(l admin.WebAddress) (origin string, takesSessions bool) {
	host, port, _ := net.SplitHostPort(config.WithPort(l.Address)) // qmgr has checked it
	ip, err := netip.ParseAddr(cmp.Or(host, "0.0.0.0"))
	isName := err != nil
	if ip.IsUnspecified() {
		host = "127.0.0.1"
	}
	if !l.TLS {
		return "http://" + net.JoinHostPort(host, port), isName || ip.IsUnspecified() || ip.IsLoopback()
	}
	if len(l.Hosts) > 0 { // which its certificate is more likely to name
		host = l.Hosts[0]
	}
	return "https://" + net.JoinHostPort(host, port), true
}
