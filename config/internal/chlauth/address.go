package chlauth

import (
	"cmp"
	"net/netip"
	"slices"
	"strconv"
	"strings"
)

// An AddressPattern is IP addresses as a rule gives them: 10.1.*, 10.1.2.1-9 or ::1.
type AddressPattern struct {
	spans []span // one for each byte
	isAny bool   // which fits IPv6 too
}

// A span is the values that one byte of an address may have.
type span struct{ low, high byte }

// IsAddressPattern reports whether a rule can have text as an address.
func IsAddressPattern(text string) bool {
	_, ok := parseSpans(text)
	return ok
}

// ParseAddressPattern takes an empty text as *.
func ParseAddressPattern(text string) AddressPattern {
	text = cmp.Or(text, "*")
	spans, _ := parseSpans(text)
	return AddressPattern{spans: spans, isAny: text == "*"}
}

func parseSpans(text string) (spans []span, ok bool) {
	if addr, err := netip.ParseAddr(text); err == nil {
		for _, b := range addr.Unmap().AsSlice() {
			spans = append(spans, span{b, b})
		}
		return spans, true
	}
	parts := strings.Split(text, ".")
	star := slices.Index(parts, "*")
	if star >= 0 && len(parts) < 4 { // then it stands for the missing parts too
		parts = slices.Insert(parts, star, slices.Repeat([]string{"*"}, 4-len(parts))...)
	}
	for _, part := range parts {
		s, ok := parseSpan(part)
		if !ok {
			return nil, false
		}
		spans = append(spans, s)
	}
	return spans, len(spans) == 4
}

func parseSpan(part string) (s span, ok bool) {
	if part == "*" {
		return span{0, 255}, true
	}
	from, to, isRange := strings.Cut(part, "-")
	if !isRange {
		to = from
	}
	low, lowErr := strconv.ParseUint(from, 10, 8)
	high, highErr := strconv.ParseUint(to, 10, 8)
	return span{byte(low), byte(high)}, lowErr == nil && highErr == nil && low <= high
}

// IsAny reports whether the pattern is * alone.
func (p AddressPattern) IsAny() bool { return p.isAny }

// Fits reports whether addr is one of the pattern's.
func (p AddressPattern) Fits(addr netip.Addr) bool {
	within := func(s span, b byte) bool { return s.low <= b && b <= s.high }
	return p.isAny || slices.EqualFunc(p.spans, addr.Unmap().AsSlice(), within)
}

// ranks says how loosely the pattern gives each byte.
func (p AddressPattern) ranks() []byte {
	var ranks []byte
	for _, s := range p.spans {
		ranks = append(ranks, s.high-s.low)
	}
	return ranks
}
