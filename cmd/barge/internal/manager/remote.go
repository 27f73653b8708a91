package manager

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"os"
	"strings"
	"sync"

	"github.com/bargemq/barge/cmd/barge/internal/exit"
	"github.com/bargemq/barge/cmd/barge/internal/prompt"
	"github.com/bargemq/barge/config"
	"github.com/bargemq/barge/ipc/dial"
	"github.com/bargemq/barge/ipc/secure"
)

// Remote says how to reach a manager over the network.
type Remote struct {
	Address      string
	Password     string // if it has been read already
	PasswordFile string
	CA           string // a file of the authorities that vouch for the server
	Certificate  string // a file with the client's certificate
	Key          string // a file with that certificate's key, if that is apart
}

// Target returns where the manager is, with the credentials to show it. It asks for a password at most once.
func (h *Handle) Target() (dial.Target, error) {
	if h.target == nil {
		h.target = sync.OnceValues(h.findTarget)
	}
	return h.target()
}

func (h *Handle) findTarget() (dial.Target, error) {
	t := dial.Target{Where: h.Server()}
	switch {
	case t.Where == "" && h.Remote != (Remote{}):
		return t, exit.Usagef("a password or a certificate needs --server")
	case t.Where == "":
		dir, err := h.DirOr(config.DefaultManagerName)
		return dial.Target{Where: string(dir)}, err
	case !strings.Contains(t.Where, "://"):
		return t, exit.Usagef("--server needs barge:// or, for TLS, barges:// before the host")
	}
	var err error
	t.TLS, err = h.Remote.tlsConfig()
	if err != nil {
		return t, err
	}
	t.Password, err = h.Remote.password(t.User())
	return t, err
}

func (r Remote) password(user string) (string, error) {
	switch {
	case r.Password != "":
		return r.Password, nil
	case r.PasswordFile != "":
		return config.ReadPassword(r.PasswordFile)
	case user == "" || r.Certificate != "":
		return "", nil
	case os.Getenv("BARGE_PASSWORD") != "":
		return os.Getenv("BARGE_PASSWORD"), nil
	}
	password, err := prompt.Secret("password for " + user)
	if errors.Is(err, prompt.ErrNoTerminal) {
		return "", exit.Usagef("there is no terminal on which to ask for the password of %s: "+
			"use --server-password-file, or set BARGE_PASSWORD", user)
	}
	return password, err
}

// tlsConfig returns nil if the defaults will do.
func (r Remote) tlsConfig() (*tls.Config, error) {
	hasPair := r.Certificate != "" || r.Key != ""
	if r.CA == "" && !hasPair {
		return nil, nil
	}
	settings := new(tls.Config)
	if r.CA != "" {
		authorities, err := secure.LoadCertificates(r.CA)
		if err != nil {
			return nil, err
		}
		settings.RootCAs = x509.NewCertPool()
		for _, c := range authorities {
			settings.RootCAs.AddCert(c)
		}
	}
	if hasPair {
		pair, err := secure.LoadPair(cmp.Or(r.Certificate, r.Key), cmp.Or(r.Key, r.Certificate))
		if err != nil {
			return nil, err
		}
		settings.Certificates = []tls.Certificate{pair}
	}
	return settings, nil
}
