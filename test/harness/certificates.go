package harness

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"net"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// Year is how long most certificates in the tests last.
const Year = 365 * 24 * time.Hour

// An Authority issues certificates, each in one file with its key.
type Authority struct {
	t           testing.TB
	Dir         string
	Certificate *x509.Certificate
	key         *ecdsa.PrivateKey
	Issued      map[string]*x509.Certificate // by file
	revoked     []x509.RevocationListEntry
	CA, CRL     string
}

// NewAuthority makes an authority, with an empty revocation list.
func NewAuthority(t testing.TB, name string) *Authority {
	a := &Authority{t: t, Dir: t.TempDir(), Issued: map[string]*x509.Certificate{}}
	a.CA = a.Issue("ca", name, 10*Year)
	a.CRL = filepath.Join(a.Dir, "crl")
	a.Revoke()
	return a
}

// Issue writes or replaces a file, and returns its path.
func (a *Authority) Issue(file, name string, lasts time.Duration) string {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	require.NoError(a.t, err)
	c := &x509.Certificate{
		Subject:     pkix.Name{CommonName: name, Organization: []string{"Shop"}},
		IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)},
		NotBefore:   time.Now().Add(-Year), NotAfter: time.Now().Add(lasts),
	}
	first := a.Certificate == nil
	if first {
		c.IsCA = true
		c.BasicConstraintsValid = true
		c.KeyUsage = x509.KeyUsageCertSign | x509.KeyUsageCRLSign
		a.Certificate = c
		a.key = key
	}
	der, err := x509.CreateCertificate(rand.Reader, c, a.Certificate, key.Public(), a.key)
	require.NoError(a.t, err)
	private, err := x509.MarshalPKCS8PrivateKey(key)
	require.NoError(a.t, err)
	path := filepath.Join(a.Dir, file)
	a.Issued[path], err = x509.ParseCertificate(der)
	require.NoError(a.t, err)
	if first {
		a.Certificate = a.Issued[path]
	}
	text := slices.Concat(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der}),
		pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: private}))
	require.NoError(a.t, os.WriteFile(path, text, 0o600))
	return path
}

// Revoke adds the certificates in some files to the revocation list.
func (a *Authority) Revoke(paths ...string) {
	for _, path := range paths {
		a.revoked = append(a.revoked,
			x509.RevocationListEntry{SerialNumber: a.Issued[path].SerialNumber, RevocationTime: time.Now()})
	}
	list := &x509.RevocationList{
		Number:                    a.Certificate.SerialNumber,
		RevokedCertificateEntries: a.revoked,
		ThisUpdate:                time.Now(),
		NextUpdate:                time.Now().Add(Year),
	}
	der, err := x509.CreateRevocationList(rand.Reader, list, a.Certificate, a.key)
	require.NoError(a.t, err)
	require.NoError(a.t, os.WriteFile(a.CRL, der, 0o600))
}
