package harness

import (
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/bargemq/barge/ipc/secure"
	"github.com/bargemq/barge/test/site"
)

// A SecuredManager has a user ann, whose password is "sesame", and a listener for each way of identifying a caller.
type SecuredManager struct {
	Manager
	// These are the addresses of the listeners. Every caller of WithUser is ann.
	Plain, WithUser, OverTLS string
	Certificates             *Authority
}

// StartSecuredManager returns one that is running, and has granted nothing.
func StartSecuredManager(t *testing.T) SecuredManager {
	f := SecuredManager{
		Plain:        site.FreeAddress(),
		WithUser:     site.FreeAddress(),
		OverTLS:      site.FreeAddress(),
		Certificates: NewAuthority(t, "CA"),
	}
	f.Manager = StartManager(t, OneQueue+fmt.Sprintf(`
[[queue]]
name = "ALIAS"
type = "alias"
target = "Q"
[[channel]]
name = "OUT"
type = "sender"
partner = "FAR"
allow = ["127.0.0.1"]
[[channel]]
name = "LINK"
type = "receiver"
user = "ann"
allow = ["127.0.0.1"]
[[user]]
name = "ann"
certificates = ["CN=ann,O=Shop"]
[[group]]
name = "staff"
members = ["ann"]
[[listener]]
name = "PLAIN"
address = %q
protocols = ["barge", "http", "stomp", "amqp"]
[[listener]]
name = "STAFFED"
address = %q
user = "ann"
protocols = ["barge", "classic", "http", "stomp", "amqp"]
[[listener]]
name = "TLS"
address = %q
protocols = ["barge", "http", "stomp", "amqp"]
certificate = %q
ca = %q
crl = %q
`, f.Plain, f.WithUser, f.OverTLS, f.Certificates.Issue("server", "server", Year), f.Certificates.CA,
		f.Certificates.CRL))
	f.SetPassword("ann", "sesame")
	return f
}

// SetPassword sets a user's password with the command.
func (m Manager) SetPassword(user, password string) {
	set := m.Command("user", "password", user)
	set.Stdin = strings.NewReader(password + "\r\n")
	o := Run(m.T, set)
	require.Zero(m.T, o.Status, o.Stderr)
}

// HTTPSClient shows the certificate in a file, if one is named.
func (f SecuredManager) HTTPSClient(certificate string) HTTPClient {
	settings := &tls.Config{RootCAs: x509.NewCertPool()}
	settings.RootCAs.AddCert(f.Certificates.Certificate)
	if certificate != "" {
		pair, err := secure.LoadPair(certificate, certificate)
		require.NoError(f.T, err)
		settings.Certificates = []tls.Certificate{pair}
	}
	v := NewHTTPClient(f.T, f.OverTLS)
	v.Origin = "https://" + f.OverTLS
	v.Client.Transport.(*http.Transport).TLSClientConfig = settings
	return v
}
