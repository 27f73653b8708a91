package config

import (
	"cmp"
	"crypto/x509"
	"fmt"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	"github.com/bargemq/barge/config/internal/profile"
	"github.com/bargemq/barge/ipc/secure"
)

// A rule is the attributes of a CHLAUTH record.
type rule Attributes

// mappings are the types of rule that decide on a caller, the strongest first.
var mappings = []string{"SSLPEERMAP", "USERMAP", "QMGRMAP", "ADDRESSMAP"}

func (r rule) String() string { return fmt.Sprintf("CHLAUTH('%s') TYPE(%s)", r["PROFILE"], r["TYPE"]) }

// byPrecedence puts first the rule that wins when both fit.
func byPrecedence(a, b rule) int {
	return cmp.Or(profile.BySpecificity(a["PROFILE"], b["PROFILE"]), cmp.Compare(slices.Index(mappings, a["TYPE"]), slices.Index(mappings, b["TYPE"])),
		slices.Compare(subjectRanks(a["SSLPEER"]), subjectRanks(b["SSLPEER"])), profile.BySpecificity(cmp.Or(a["QMNAME"], "*"), cmp.Or(b["QMNAME"], "*")),
		slices.Compare(addressRanks(a["ADDRESS"]), addressRanks(b["ADDRESS"])),
		cmp.Compare(b.strictness(), a.strictness()))
}

func (r rule) strictness() int {
	return slices.Index([]string{"CHANNEL", "MAP", "NOACCESS"}, r["USERSRC"])
}

// subjectRanks says how loosely a subject gives each attribute, the weightiest first.
func subjectRanks(subject string) (ranks []int) {
	for _, attribute := range []string{"CN", "OU", "O", "L", "ST", "C"} {
		rank := 1 << 20
		for part := range strings.SplitSeq(strings.ToUpper(subject), ",") {
			if name, value, _ := strings.Cut(part, "="); strings.TrimSpace(name) == attribute {
				if rank -= 1<<10 + len(value); !strings.Contains(value, "*") {
					rank -= 1 << 14
				}
			}
		}
		ranks = append(ranks, rank)
	}
	return ranks
}

func subjectFits(subject string, shown *x509.Certificate) bool {
	if shown == nil {
		return false
	}
	// Case counts for nothing, so that no block is escaped by it.
	var lower x509.Certificate
	lower.Subject = shown.Subject
	s := &lower.Subject
	s.CommonName = strings.ToLower(s.CommonName)
	for _, values := range []*[]string{&s.Organization, &s.OrganizationalUnit, &s.Locality, &s.Province, &s.Country} {
		*values = slices.Clone(*values)
		for i, value := range *values {
			(*values)[i] = strings.ToLower(value)
		}
	}
	return secure.Peer(strings.ToLower(subject)).Names(&lower)
}

// A span is the values that one part of an address may have.
type span struct{ low, high int }

// parseSpans reads an address such as 10.1.*, 10.1.2.1-9 or ::1, a byte at a time.
func parseSpans(pattern string) (spans []span, ok bool) {
	if addr, err := netip.ParseAddr(pattern); err == nil {
		for _, b := range addr.Unmap().AsSlice() {
			spans = append(spans, span{int(b), int(b)})
		}
		return spans, true
	}
	parts := strings.Split(pattern, ".")
	if at := slices.Index(parts, "*"); at >= 0 && len(parts) < 4 {
		parts = slices.Insert(parts, at, slices.Repeat([]string{"*"}, 4-len(parts))...)
	}
	for _, part := range parts {
		from, to, isRange := strings.Cut(strings.Replace(part, "*", "0-255", 1), "-")
		if !isRange {
			to = from
		}
		low, lowErr := strconv.ParseUint(from, 10, 8)
		high, highErr := strconv.ParseUint(to, 10, 8)
		if lowErr != nil || highErr != nil || low > high || part != "*" && strings.Contains(part, "*") {
			return nil, false
		}
		spans = append(spans, span{int(low), int(high)})
	}
	return spans, len(spans) == 4
}

// IsAddressPattern reports whether a CHLAUTH rule can have an address.
func IsAddressPattern(pattern string) bool {
	_, ok := parseSpans(pattern)
	return ok
}

func addressFits(pattern string, addr netip.Addr) bool {
	spans, _ := parseSpans(pattern)
	return pattern == "" || pattern == "*" ||
		slices.EqualFunc(spans, addr.Unmap().AsSlice(), func(s span, b byte) bool { return s.low <= int(b) && int(b) <= s.high })
}

func addressRanks(pattern string) (ranks []int) {
	spans, _ := parseSpans(cmp.Or(pattern, "*"))
	for _, s := range spans {
		ranks = append(ranks, s.high-s.low)
	}
	return ranks
}

func (r rule) fits(v Visitor) bool {
	switch {
	case !addressFits(r["ADDRESS"], v.Address):
		return false
	case r["TYPE"] == "SSLPEERMAP":
		return subjectFits(r["SSLPEER"], v.Certificate) || r.blocks() && subjectFits(r["SSLPEER"], v.Unvouched)
	case r["TYPE"] == "USERMAP":
		return v.Manager == "" && v.User != "" && (r["CLNTUSER"] == v.User || r.blocks() && strings.EqualFold(r["CLNTUSER"], v.User))
	case r["TYPE"] == "QMGRMAP":
		return v.Manager != "" && Generic(r["QMNAME"], v.Manager)
	}
	return r["TYPE"] == "ADDRESSMAP"
}

func (r rule) admitsAnyHost() bool {
	return (r["TYPE"] == "ADDRESSMAP" || r["TYPE"] == "QMGRMAP") && !r.blocks() && cmp.Or(r["ADDRESS"], "*") == "*"
}

func (r rule) blocks() bool { return r["USERSRC"] == "NOACCESS" }
