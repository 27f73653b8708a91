package chlauth

import (
	"cmp"
	"net/netip"
	"slices"

	"github.com/bargemq/barge/config/internal/profile"
)

// Rules are those in force, in order of precedence.
type Rules []*Rule

// InForce leaves out the rules that only warn. Those of equal precedence keep their order.
func InForce(all []Rule) Rules {
	var rules Rules
	for _, r := range all {
		if !r.WarnOnly {
			rules = append(rules, &r)
		}
	}
	slices.SortStableFunc(rules, byPrecedence)
	return rules
}

var (
	strongestFirst = []Type{SubjectMap, UserMap, ManagerMap, AddressMap}
	strictestLast  = []UserSource{ChannelUser, MappedUser, NoAccess}
)

// byPrecedence puts first the rule that wins when both fit.
func byPrecedence(a, b *Rule) int {
	return cmp.Or(
		profile.BySpecificity(a.Profile, b.Profile),
		cmp.Compare(slices.Index(strongestFirst, a.Type), slices.Index(strongestFirst, b.Type)),
		slices.Compare(a.Subject.ranks(), b.Subject.ranks()),
		profile.BySpecificity(cmp.Or(a.Manager, "*"), cmp.Or(b.Manager, "*")),
		slices.Compare(a.Address.ranks(), b.Address.ranks()),
		cmp.Compare(slices.Index(strictestLast, b.Source), slices.Index(strictestLast, a.Source)),
	)
}

// first returns the zero Rule if none passes.
func (rules Rules) first(passes func(*Rule) bool) Rule {
	at := slices.IndexFunc(rules, passes)
	if at < 0 {
		return Rule{}
	}
	return *rules[at]
}

// AddressBlock returns any BLOCKADDR rule that lists an address. Those are for every channel.
func (rules Rules) AddressBlock(addr netip.Addr) Rule {
	return rules.first(func(r *Rule) bool { return r.blocksAddress(addr) })
}

// UserBlock returns any BLOCKUSER rule for a channel. Only the most specific one counts.
func (rules Rules) UserBlock(channel string) Rule {
	return rules.first(func(r *Rule) bool { return r.Type == BlockUser && r.Covers(channel) })
}

// Mapping returns any rule that decides on a caller of a channel.
func (rules Rules) Mapping(channel string, c Caller) Rule {
	return rules.first(func(r *Rule) bool { return r.Covers(channel) && r.fits(c) })
}

// ReceiverUser returns the user to which a rule maps a receiver's callers, or else its own.
// A rule for several channels applies only to a receiver that has no user of its own.
func (rules Rules) ReceiverUser(channel, own string) string {
	for _, r := range rules {
		if r.Source != MappedUser || r.Type == UserMap {
			continue
		}
		if r.Profile == channel || own == "" && r.Covers(channel) {
			return r.User
		}
	}
	return own
}

// AdmitAnyHost reports whether some rule opens a channel to callers from every address, with no proof of who they are.
func (rules Rules) AdmitAnyHost(channel string) bool {
	return slices.ContainsFunc(rules, func(r *Rule) bool {
		needsNoProof := r.Type == AddressMap || r.Type == ManagerMap
		return needsNoProof && r.Covers(channel) && !r.Blocks() && r.Address.IsAny()
	})
}
