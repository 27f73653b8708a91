package chlauth

import (
	"crypto/x509"
	"strings"

	"github.com/bargemq/barge/ipc/secure"
)

// A Subject is an SSLPEER: a pattern for a certificate's subject, such as CN=till*,O=Shop.
type Subject string

// Fits takes nil for no certificate. It ignores case, so that a caller cannot escape a block by changing that.
func (s Subject) Fits(shown *x509.Certificate) bool {
	if shown == nil {
		return false
	}
	name := shown.Subject
	name.CommonName = strings.ToLower(name.CommonName)
	name.Organization = lowered(name.Organization)
	name.OrganizationalUnit = lowered(name.OrganizationalUnit)
	name.Locality = lowered(name.Locality)
	name.Province = lowered(name.Province)
	name.Country = lowered(name.Country)
	return secure.Peer(strings.ToLower(string(s))).Names(&x509.Certificate{Subject: name})
}

func lowered(values []string) []string {
	lower := make([]string, len(values))
	for i, value := range values {
		lower[i] = strings.ToLower(value)
	}
	return lower
}

// CommonName returns the pattern that the subject has for the CN, or "".
func (s Subject) CommonName() string {
	for part := range strings.SplitSeq(strings.ReplaceAll(string(s), `\,`, ";"), ",") {
		name, value, _ := strings.Cut(part, "=")
		if strings.EqualFold(strings.TrimSpace(name), "CN") {
			return strings.TrimSpace(value)
		}
	}
	return ""
}

func (s Subject) isAny() bool { return !strings.Contains(string(s), ",") && s.CommonName() == "*" }

// ranks says how loosely the subject gives each attribute, the weightiest first.
// An exact value ranks lowest, then a long pattern, then a short one, and then no value.
func (s Subject) ranks() []int {
	const (
		given = 1 << 10
		exact = 1 << 14
	)
	var ranks []int
	for _, attribute := range []string{"CN", "OU", "O", "L", "ST", "C"} {
		rank := 0
		for part := range strings.SplitSeq(strings.ToUpper(string(s)), ",") {
			name, value, _ := strings.Cut(part, "=")
			if strings.TrimSpace(name) != attribute {
				continue
			}
			rank -= given + len(value)
			if !strings.Contains(value, "*") {
				rank -= exact
			}
		}
		ranks = append(ranks, rank)
	}
	return ranks
}
