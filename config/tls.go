package config

import (
	"cmp"
	"errors"
	"path/filepath"
	"slices"
	"strings"
	"unicode"

	"github.com/bargemq/barge/config/internal/names"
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

func checkPath(path string) error {
	if len(path) > 1024 || strings.ContainsFunc(path, unicode.IsControl) {
		return errors.New("must be one line of at most 1024 bytes")
	}
	return nil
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

func (v *validator) certificates(c Certificates) {
	v.optional("certificate", string(c.Certificate), checkPath)
	v.optional("private_key", string(c.PrivateKey), checkPath)
	v.optional("ca", string(c.CA), checkPath)
	v.optional("crl", string(c.CRL), checkPath)
	v.refuse(c.PrivateKey != "" && c.Certificate == "", "certificate", "is missing: name the one that goes with private_key")
	v.refuse(c.CRL != "" && c.CA == "", "ca", "is missing: name the authorities whose lists are in crl")
}

func (v *validator) peers(key string, peers secure.Peers) {
	v.refuse(len(peers) > maxAllowed, key, "has over 1000 entries: use a subject with a *")
	for _, p := range peers {
		v.check(key, cmp.Or(names.CheckText(string(p)), p.Check()))
	}
}

func (v *validator) channelPeers(c Channel) {
	v.certificates(c.Certificates)
	v.peers("peers", c.Peers)
	v.peers("revoked", c.Revoked)
	isSubject := func(p secure.Peer) bool { return !p.IsPin() }
	v.refuse(slices.ContainsFunc(c.Revoked, isSubject), "revoked", "takes only pins: revoke a certificate that an authority signed in crl")
	v.refuse(c.CA == "" && slices.ContainsFunc(c.Peers, isSubject), "ca", "is missing: anyone can claim a subject, so name the authority that vouches for it")
	v.refuse(c.Partner == "" && slices.ContainsFunc(c.Peers, secure.Peer.IsPin), "partner", "is missing: a pin does not say whose it is, so give each pinned partner a channel of its own")
	v.refuse((c.CA != "" || c.Certificate != "") && len(c.Peers)+len(c.Revoked) == 0 && !c.IBMDefaults, "peers", `is missing: name the certificates to accept, such as ["CN=hq.example.com"]`)
}
