package main

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/bargemq/barge/config"
	"github.com/bargemq/barge/ipc/admin"
	"github.com/bargemq/barge/ipc/home"
)

type consoleLink struct {
	URL     string    `json:"url"`
	User    string    `json:"user"`
	Expires time.Time `json:"expires"`
}

func (a *app) consoleCommand() *cobra.Command {
	command := a.command("console [LISTENER]", "Print a link that signs you in to the web console", func(args []string) error {
		if _, err := a.dir(); err != nil {
			return err
		}
		code, err := askOne[admin.SignInCode](a, home.ClientSocket, admin.Request{Verb: admin.ConsoleLink})
		if err != nil {
			return err
		}
		origin, err := consoleOrigin(code.Listeners, args)
		if err != nil {
			return err
		}
		// A browser does not send the part after #, so no proxy logs it and no preview spends it.
		link := consoleLink{origin + "/#code=" + code.Code, code.User, code.Expires}
		if a.json {
			return printJSON(link)
		}
		note("this link signs one browser in as %s, within %.0f minutes", link.User, time.Until(link.Expires).Minutes())
		_, err = fmt.Println(inert(link.URL))
		return err
	})
	command.Long = `Print a link that signs one browser in to the web console, with your own privileges.
It is for the listener that you name, or else for the first that speaks http and can take a session.`
	return command
}

func consoleOrigin(listeners []admin.WebAddress, named []string) (string, error) {
	if len(named) > 0 {
		if listeners = slices.DeleteFunc(listeners, func(l admin.WebAddress) bool { return l.Listener != named[0] }); len(listeners) == 0 {
			return "", fmt.Errorf("no listener named %.64q speaks http: see `barge listener list`", named[0])
		}
	}
	if len(listeners) == 0 {
		return "", errors.New("no listener speaks http: define one, with `barge listener define WEB --address 127.0.0.1:9414 --protocols http`")
	}
	for _, l := range listeners {
		if origin, takesSessions := originOf(l); takesSessions {
			return origin, nil
		}
	}
	return "", fmt.Errorf("listener %s has no TLS and is not on loopback, so others could read a session: run `barge listener alter %[1]s --tls`", listeners[0].Listener)
}

func originOf(l admin.WebAddress) (origin string, takesSessions bool) {
	host, port, _ := net.SplitHostPort(config.WithPort(l.Address)) // qmgr has checked it
	ip, notAnAddress := netip.ParseAddr(cmp.Or(host, "0.0.0.0"))
	if ip.IsUnspecified() {
		host = "127.0.0.1"
	}
	if !l.TLS {
		return "http://" + net.JoinHostPort(host, port), notAnAddress != nil || ip.IsUnspecified() || ip.IsLoopback()
	}
	if len(l.Hosts) > 0 { // which its certificate is more likely to name
		host = l.Hosts[0]
	}
	return "https://" + net.JoinHostPort(host, port), true
}
