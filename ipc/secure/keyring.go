// Package secure loads certificates and decides whom they prove.
//
// A handshake accepts any certificate whose key the peer holds. Verify comes
// after it and before any data, so that a refusal can say why in words.
package secure

import (
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/asn1"
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/bargemq/barge/internal/bom"
	"github.com/bargemq/barge/ipc/wire"
)

const (
	maxFile = 32 << 20 // a revocation list can be long
	// warnAhead is how long before a certificate expires that status says so.
	warnAhead = 30 * 24 * time.Hour
)

// Files are the paths of one end's certificates. The last two may be empty.
type Files struct{ Certificate, PrivateKey, CA, CRL string }

// A Keyring keeps up with Files as they are replaced. It is safe for concurrent use.
type Keyring struct {
	Files

	mu    sync.Mutex
	stamp string
	keys  *Keys
}

// Current returns the keys. While the files are unreadable or do not match, as
// in the middle of a renewal, it returns the last that were good.
func (k *Keyring) Current() (*Keys, error) {
	k.mu.Lock()
	defer k.mu.Unlock()
	var stamp strings.Builder
	for _, path := range []string{k.Certificate, k.PrivateKey, k.CA, k.CRL} {
		if info, err := os.Stat(path); err == nil {
			fmt.Fprintln(&stamp, info.Size(), info.ModTime(), changeTime(info))
		}
	}
	if k.keys != nil && stamp.String() == k.stamp {
		return k.keys, nil
	}
	keys, err := k.Load()
	if err == nil {
		k.keys, k.stamp = keys, stamp.String()
	} else if k.keys == nil {
		return nil, err
	}
	return k.keys, nil
}

// Keys are what Files held at one time.
type Keys struct {
	Own         tls.Certificate
	authorities []*x509.Certificate
	revoked     map[serial]bool
}

type serial struct{ issuer, number string }

// Load reads the files.
func (f Files) Load() (keys *Keys, err error) {
	keys = &Keys{revoked: map[serial]bool{}}
	if keys.Own, err = LoadPair(f.Certificate, f.PrivateKey); err != nil {
		return nil, err
	}
	if f.CA != "" {
		if keys.authorities, err = LoadCertificates(f.CA); err != nil {
			return nil, err
		}
	}
	if f.CRL == "" {
		return keys, nil
	}
	lists, err := parseAll(f.CRL, "X509 CRL", "revocation list", func(der []byte) (list revocationList, err error) {
		_, err = asn1.Unmarshal(der, &list)
		return list, err
	})
	for _, list := range lists {
		for _, entry := range list.Content.Revoked {
			keys.revoked[serial{string(list.Content.Issuer.FullBytes), entry.SerialNumber.String()}] = true
		}
	}
	return keys, err
}

// A revocationList is the start of one. Package x509 refuses version 1, which is
// what openssl writes unless told otherwise.
type revocationList struct {
	Content struct {
		Version    int `asn1:"optional"`
		Signature  pkix.AlgorithmIdentifier
		Issuer     asn1.RawValue
		ThisUpdate time.Time
		NextUpdate time.Time                 `asn1:"optional"`
		Revoked    []pkix.RevokedCertificate `asn1:"optional"`
	}
}

// LoadPair reads a certificate, with any that vouch for it, and its key.
func LoadPair(certificate, privateKey string) (pair tls.Certificate, err error) {
	chain, err := LoadCertificates(certificate)
	if err != nil {
		return pair, err
	}
	key, err := readFile(privateKey)
	if err != nil {
		return pair, err
	}
	var text []byte
	for _, c := range chain {
		text = append(text, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: c.Raw})...)
	}
	if pair, err = tls.X509KeyPair(text, key); err != nil {
		return pair, fmt.Errorf("%s has no usable key for the certificate in %s: %w: give that certificate's own key, as PEM with no passphrase", privateKey, certificate, err)
	}
	return pair, nil
}

// LoadCertificates reads PEM or DER.
func LoadCertificates(path string) ([]*x509.Certificate, error) {
	return parseAll(path, "CERTIFICATE", "certificate", x509.ParseCertificate)
}

func parseAll[T any](path, blockType, what string, parse func([]byte) (T, error)) (all []T, err error) {
	data, err := readFile(path)
	if err != nil {
		return nil, err
	}
	if one, err := parse(data); err == nil {
		return []T{one}, nil
	}
	for block, rest := pem.Decode(data); block != nil; block, rest = pem.Decode(rest) {
		if block.Type != blockType {
			continue
		}
		one, err := parse(block.Bytes)
		if err != nil {
			return nil, fmt.Errorf("%s has a %s that cannot be read: %w", path, what, err)
		}
		all = append(all, one)
	}
	if len(all) == 0 {
		return nil, fmt.Errorf("%s holds no %s: give a file in PEM or DER", path, what)
	}
	return all, nil
}

func readFile(path string) ([]byte, error) {
	if info, err := os.Stat(path); err == nil && !info.Mode().IsRegular() {
		return nil, fmt.Errorf("%s is not a file", path)
	}
	f, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	data, err := io.ReadAll(io.LimitReader(f, maxFile))
	return bom.Trim(data), errors.Join(err, f.Close())
}

// TLS returns the settings for either end of a handshake.
func (k *Keys) TLS() *tls.Config {
	return &tls.Config{
		Certificates:         []tls.Certificate{k.Own},
		GetClientCertificate: func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return &k.Own, nil },
		ClientAuth:           tls.RequestClientCert,
		InsecureSkipVerify:   true, // see the package's comment
		MinVersion:           tls.VersionTLS12, SessionTicketsDisabled: true,
	}
}

// Verify refuses a chain, which is not empty, unless one of the authorities vouches for it.
func (k *Keys) Verify(chain []*x509.Certificate, now time.Time) error {
	options := x509.VerifyOptions{Roots: x509.NewCertPool(), Intermediates: x509.NewCertPool(), CurrentTime: now, KeyUsages: []x509.ExtKeyUsage{x509.ExtKeyUsageAny}}
	for _, c := range k.authorities {
		options.Roots.AddCert(c)
	}
	for _, c := range chain[1:] {
		options.Intermediates.AddCert(c)
	}
	paths, err := chain[0].Verify(options)
	invalid, _ := errors.AsType[x509.CertificateInvalidError](err)
	switch c := invalid.Cert; {
	case c != nil && invalid.Reason == x509.Expired && now.After(c.NotAfter):
		return wire.Errorf(wire.BadCertificate, "the certificate of %s expired on %s: renew it", Name(c), c.NotAfter.Format(time.DateOnly))
	case c != nil && invalid.Reason == x509.Expired:
		return wire.Errorf(wire.BadCertificate, "the certificate of %s is not valid until %s: check the clocks", Name(c), c.NotBefore.Format(time.RFC3339))
	case err != nil:
		return wire.Errorf(wire.BadCertificate, "the certificate of %s is the wrong one: its key %s is not pinned, and no authority in ca has signed it", Name(chain[0]), Pin(chain[0]))
	}
	for _, c := range slices.Concat(paths...) {
		if k.revoked[serial{string(c.RawIssuer), c.SerialNumber.String()}] {
			return wire.Errorf(wire.BadCertificate, "the certificate of %s has been revoked: have another issued", Name(c))
		}
	}
	return nil
}

// NextExpiry returns the next time at which Verify could change its mind about a chain.
func (k *Keys) NextExpiry(chain []*x509.Certificate, now time.Time) time.Time {
	next := now.Add(warnAhead)
	for _, c := range slices.Concat(chain, k.authorities) {
		if c.NotAfter.After(now) && c.NotAfter.Before(next) {
			next = c.NotAfter
		}
	}
	return next
}

// Troubles lists what an operator should know of the files.
func (f Files) Troubles(now time.Time) (troubles []string) {
	keys, err := f.Load()
	if err != nil {
		return []string{err.Error()}
	}
	chain, _ := LoadCertificates(f.Certificate) // as it just has been
	for i, c := range append(chain, keys.authorities...) {
		path, verb := f.Certificate, "expires"
		if i >= len(chain) {
			path = f.CA
		}
		if now.After(c.NotAfter) {
			verb = "expired"
		}
		if c.NotAfter.Sub(now) <= warnAhead {
			troubles = append(troubles, fmt.Sprintf("the certificate of %s in %s %s on %s: replace the file, which needs no restart", Name(c), path, verb, c.NotAfter.Format(time.DateOnly)))
		}
	}
	return troubles
}
