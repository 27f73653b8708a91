package main

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"os"
	"strings"
	"sync"

	"github.com/spf13/pflag"
	"golang.org/x/term"

	"github.com/bargemq/barge/config"
	"github.com/bargemq/barge/ipc/dial"
	"github.com/bargemq/barge/ipc/secure"
)

// serverOptions are the flags for reaching a manager over the network.
type serverOptions struct {
	address, passwordFile string
	ca, certificate, key  string
}

func (o *serverOptions) addTo(flags *pflag.FlagSet) {
	flags.StringVar(&o.address, "server", "", "a manager's listener, as `URL` barge://HOST:PORT or barges://USER@HOST:PORT (default $BARGE_SERVER)")
	flags.StringVar(&o.passwordFile, "server-password-file", "", "a `file` with that user's password (default $BARGE_PASSWORD, or ask)")
	flags.StringVar(&o.ca, "server-ca", "", "a `file` with the authorities that vouch for the server, if not the system's")
	flags.StringVar(&o.certificate, "client-cert", "", "a `file` with the certificate to show it")
	flags.StringVar(&o.key, "client-key", "", "a `file` with that certificate's key, if that is apart")
}

// server returns the address of the chosen manager, or "" for one in a directory.
func (a *app) server() string {
	if a.dirFlag != "" || a.managerFlag != "" {
		return ""
	}
	return cmp.Or(a.remote.address, os.Getenv("BARGE_SERVER"))
}

// target asks for a password at most once.
func (a *app) target() (dial.Target, error) {
	if a.reached == nil {
		a.reached = sync.OnceValues(a.findTarget)
	}
	return a.reached()
}

func (a *app) findTarget() (dial.Target, error) {
	o, t := a.remote, dial.Target{Where: a.server()}
	switch {
	case t.Where == "" && o != (serverOptions{}):
		return t, usageErrorf("a password or a certificate needs --server")
	case t.Where == "":
		dir, err := a.dir()
		return dial.Target{Where: string(dir)}, err
	case !strings.Contains(t.Where, "://"):
		return t, usageErrorf("--server needs barge:// or, for TLS, barges:// before the host")
	}
	var err error
	switch t.TLS, err = o.tls(); {
	case err != nil:
	case o.passwordFile != "":
		t.Password, err = config.ReadPassword(o.passwordFile)
	case t.User() == "" || o.certificate != "":
	case os.Getenv("BARGE_PASSWORD") != "":
		t.Password = os.Getenv("BARGE_PASSWORD")
	default:
		if t.Password, err = askSecret("password for " + t.User()); errors.Is(err, errNoTerminal) {
			err = usageErrorf("there is no terminal on which to ask for the password of %s: use --server-password-file, or set BARGE_PASSWORD", t.User())
		}
	}
	return t, err
}

func (o *serverOptions) tls() (*tls.Config, error) {
	if o.ca+o.certificate+o.key == "" {
		return nil, nil
	}
	settings := new(tls.Config)
	if o.ca != "" {
		authorities, err := secure.LoadCertificates(o.ca)
		if err != nil {
			return nil, err
		}
		settings.RootCAs = x509.NewCertPool()
		for _, c := range authorities {
			settings.RootCAs.AddCert(c)
		}
	}
	if o.certificate+o.key != "" {
		pair, err := secure.LoadPair(cmp.Or(o.certificate, o.key), cmp.Or(o.key, o.certificate))
		if err != nil {
			return nil, err
		}
		settings.Certificates = []tls.Certificate{pair}
	}
	return settings, nil
}

var errNoTerminal = errors.New("there is no terminal")

// askSecret uses the terminal itself, since standard input may be a message.
func askSecret(what string) (string, error) {
	tty, err := os.OpenFile("/dev/tty", os.O_RDWR, 0)
	if err != nil {
		return "", errNoTerminal
	}
	defer func() { _ = tty.Close() }()
	state, err := term.MakeRaw(int(tty.Fd())) // so that Ctrl-C comes to us, and the terminal is put right
	if err != nil {
		return "", errNoTerminal
	}
	defer func() { _ = term.Restore(int(tty.Fd()), state) }()
	secret, err := term.NewTerminal(tty, "").ReadPassword(inert(what) + ": ")
	if err != nil {
		return "", fmt.Errorf("no %s was given", what)
	}
	return secret, nil
}

func onTerminal() bool { return term.IsTerminal(int(os.Stdin.Fd())) }
