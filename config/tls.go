package config

import (
	"cmp"
	"path/filepath"

	"github.com/bargemq/barge/ipc/home"
	"github.com/bargemq/barge/ipc/secure"
)

// A Path names a file. A relative one starts from the manager's directory.
type Path string

// In returns the path for a manager in dir, or "" if p is.
func (p Path) In(dir home.Dir) string {
	if p == "" || filepath.IsAbs(string(p)) {
		return string(p)
	}
	return filepath.Join(string(dir), string(p))
}

// Certificates are the settings that listeners and channels share.
type Certificates struct {
	TLS         bool `json:"tls,omitempty" help:"insist on TLS; any other key about certificates does so too"`
	Certificate Path `json:"certificate,omitempty" help:"this end's certificate, if not the manager's own"`
	PrivateKey  Path `json:"private_key,omitempty" help:"its key, if that is in another file"`
	CA          Path `json:"ca,omitempty" help:"the authorities that vouch for the other end"`
	CRL         Path `json:"crl,omitempty" help:"their lists of revoked certificates"`
}

// Files returns where they are for a manager in dir.
func (c Certificates) Files(dir home.Dir) secure.Files {
	certificate := cmp.Or(c.Certificate.In(dir), dir.OwnKey())
	return secure.Files{Certificate: certificate, PrivateKey: cmp.Or(c.PrivateKey.In(dir), certificate), CA: c.CA.In(dir), CRL: c.CRL.In(dir)}
}

// Secure reports whether the listener insists on TLS.
func (l Listener) Secure() bool { return l.Certificates != Certificates{} }

// Secure reports whether the channel insists on TLS.
func (c Channel) Secure() bool {
	return c.Certificates != Certificates{} || len(c.Peers)+len(c.Revoked) > 0
}

// Secured returns the settings of each listener and channel that has TLS, by a name for people.
func (c *Catalog) Secured() map[string]Certificates {
	all := map[string]Certificates{}
	for _, l := range c.Listeners {
		if l.Secure() {
			all[listenerKind+" "+l.Name] = l.Certificates
		}
	}
	for _, channel := range c.Channels {
		if channel.Secure() {
			all[channelKind+" "+channel.Name] = channel.Certificates
		}
	}
	return all
}
