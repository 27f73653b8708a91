package test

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

const year = 365 * 24 * time.Hour

// An authority issues certificates, each in one file with its key.
type authority struct {
	t       testing.TB
	dir     string
	own     *x509.Certificate
	key     *ecdsa.PrivateKey
	issued  map[string]*x509.Certificate // by file
	revoked []x509.RevocationListEntry
	ca, crl string
}

func newAuthority(t testing.TB, name string) *authority {
	a := &authority{t: t, dir: t.TempDir(), issued: map[string]*x509.Certificate{}}
	a.ca, a.crl = a.issue("ca", name, 10*year), filepath.Join(a.dir, "crl")
	a.revoke()
	return a
}

// issue writes or replaces a file, and returns its path.
func (a *authority) issue(file, name string, lasts time.Duration) string {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	require.NoError(a.t, err)
	c := &x509.Certificate{
		Subject: pkix.Name{CommonName: name, Organization: []string{"Shop"}}, IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)},
		NotBefore: time.Now().Add(-year), NotAfter: time.Now().Add(lasts),
	}
	first := a.own == nil
	if first {
		c.IsCA, c.BasicConstraintsValid, c.KeyUsage = true, true, x509.KeyUsageCertSign|x509.KeyUsageCRLSign
		a.own, a.key = c, key
	}
	der, err := x509.CreateCertificate(rand.Reader, c, a.own, key.Public(), a.key)
	require.NoError(a.t, err)
	private, err := x509.MarshalPKCS8PrivateKey(key)
	require.NoError(a.t, err)
	path := filepath.Join(a.dir, file)
	a.issued[path], err = x509.ParseCertificate(der)
	if require.NoError(a.t, err); first {
		a.own = a.issued[path]
	}
	text := slices.Concat(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der}), pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: private}))
	require.NoError(a.t, os.WriteFile(path, text, 0o600))
	return path
}

func (a *authority) revoke(paths ...string) {
	for _, path := range paths {
		a.revoked = append(a.revoked, x509.RevocationListEntry{SerialNumber: a.issued[path].SerialNumber, RevocationTime: time.Now()})
	}
	list := &x509.RevocationList{Number: a.own.SerialNumber, RevokedCertificateEntries: a.revoked, ThisUpdate: time.Now(), NextUpdate: time.Now().Add(year)}
	der, err := x509.CreateRevocationList(rand.Reader, list, a.own, a.key)
	require.NoError(a.t, err)
	require.NoError(a.t, os.WriteFile(a.crl, der, 0o600))
}
