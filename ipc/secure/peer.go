package secure

import (
	"crypto/sha256"
	"crypto/x509"
	"encoding/hex"
	"fmt"
	"slices"
	"strings"

	"github.com/bargemq/barge/internal/wildcard"
)

const pinPrefix = "sha256:"

// Pin returns the hash of a certificate's public key, as users write it.
func Pin(c *x509.Certificate) string {
	return fmt.Sprintf("%s%x", pinPrefix, sha256.Sum256(c.RawSubjectPublicKeyInfo))
}

// Name returns a certificate's subject, for a message.
func Name(c *x509.Certificate) string { return fmt.Sprintf("%.200q", c.Subject.String()) }

// A Peer names certificates. It is a pin, or some attributes that a subject must
// all have, such as "CN=till*,O=Shop". Only a pin needs no authority.
type Peer string

// IsPin reports whether p is meant as a pin.
func (p Peer) IsPin() bool { return strings.HasPrefix(strings.ToLower(string(p)), pinPrefix) }

var attributes = map[string]func(*x509.Certificate) []string{
	"CN":           func(c *x509.Certificate) []string { return []string{c.Subject.CommonName} },
	"O":            func(c *x509.Certificate) []string { return c.Subject.Organization },
	"OU":           func(c *x509.Certificate) []string { return c.Subject.OrganizationalUnit },
	"L":            func(c *x509.Certificate) []string { return c.Subject.Locality },
	"ST":           func(c *x509.Certificate) []string { return c.Subject.Province },
	"C":            func(c *x509.Certificate) []string { return c.Subject.Country },
	"SERIALNUMBER": func(c *x509.Certificate) []string { return []string{c.Subject.SerialNumber} },
	"DNS":          func(c *x509.Certificate) []string { return c.DNSNames },
}

type demand struct{ attribute, pattern string }

// demands splits at commas, but not at those after a backslash.
func (p Peer) demands() (all []demand) {
	const comma = "\x00"
	for part := range strings.SplitSeq(strings.ReplaceAll(string(p), `\,`, comma), ",") {
		attribute, pattern, _ := strings.Cut(strings.ReplaceAll(part, comma, ","), "=")
		all = append(all, demand{strings.ToUpper(strings.TrimSpace(attribute)), strings.TrimSpace(pattern)})
	}
	return all
}

// Check refuses what could match no certificate.
func (p Peer) Check() error {
	if p.IsPin() {
		if sum, err := hex.DecodeString(string(p[len(pinPrefix):])); err != nil || len(sum) != sha256.Size {
			return fmt.Errorf("%.80q is not a pin: write sha256: and 64 hex digits, as `barge key` prints it", string(p))
		}
		return nil
	}
	for _, d := range p.demands() {
		if attributes[d.attribute] == nil || d.pattern == "" || strings.Contains(strings.Trim(d.pattern, "*"), "*") {
			return fmt.Errorf(`%.80q is neither a pin nor a subject such as "CN=till*,O=Shop": use CN, O, OU, L, ST, C, SERIALNUMBER or DNS, with * only at an end`, string(p))
		}
	}
	return nil
}

// Pins reports whether p is the pin of c.
func (p Peer) Pins(c *x509.Certificate) bool {
	return p.IsPin() && strings.EqualFold(string(p), Pin(c))
}

// Names reports whether p describes c's subject, which means something only once c is verified.
func (p Peer) Names(c *x509.Certificate) bool {
	return !p.IsPin() && !slices.ContainsFunc(p.demands(), func(d demand) bool {
		values := attributes[d.attribute]
		return values == nil || !slices.ContainsFunc(values(c), d.metBy)
	})
}

func (d demand) metBy(value string) bool { return wildcard.MatchEnds(d.pattern, value) }

// Peers is a list of them.
type Peers []Peer

// Pin reports whether any is the pin of c.
func (ps Peers) Pin(c *x509.Certificate) bool {
	return slices.ContainsFunc(ps, func(p Peer) bool { return p.Pins(c) })
}

// Name reports whether any describes c's subject.
func (ps Peers) Name(c *x509.Certificate) bool {
	return slices.ContainsFunc(ps, func(p Peer) bool { return p.Names(c) })
}
