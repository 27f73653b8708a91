package config

import (
	"cmp"
	"slices"
	"strings"

	"github.com/bargemq/barge/config/internal/sets"
	"github.com/bargemq/barge/ipc/secure"
	"github.com/bargemq/barge/ipc/wire"
)

// A receiver keeps a sequence for each partner's name, so a caller that could take another's name could
// disturb its messages and pass for their origin. Where several certificates are admitted, each must
// therefore vouch for its name. IBM MQ does not ask that, so MQSC's channels have more ways to show it.

// checkName refuses a partner that could be using another's name on a shared receiver that MQSC defined.
func (g *Gate) checkName(c Channel, v Visitor) error {
	if !c.IBMDefaults || c.Type != Receiver || c.Partner != "" || v.Certificate == nil {
		return nil
	}
	shown := v.Certificate.Subject.CommonName
	switch {
	case shown == v.Manager || strings.ToUpper(shown) == v.Manager:
	case strings.EqualFold(commonNameIn(c.MQSC["SSLPEER"]), v.Manager+".*"):
	case isExact(commonNameIn(c.MQSC["SSLPEER"])):
	case len(c.Peers) == 1 && isExact(commonNameIn(string(c.Peers[0]))):
	case g.rulesTellPartnersApart(c):
	default:
		return wire.Errorf(wire.BadCertificate,
			"the certificate of %s is the wrong one for manager %.64q: on a shared channel, its CN must be the "+
				"manager's name; if channel %s has just this partner, give it an SSLPEER with that CN in full",
			secure.Name(v.Certificate), v.Manager, c.Name)
	}
	return nil
}

// commonNameIn returns the pattern that a subject has for the CN, or "".
func commonNameIn(subject string) string {
	for part := range strings.SplitSeq(strings.ReplaceAll(subject, `\,`, ";"), ",") {
		name, value, _ := strings.Cut(part, "=")
		if strings.EqualFold(strings.TrimSpace(name), "CN") {
			return strings.TrimSpace(value)
		}
	}
	return ""
}

func isExact(pattern string) bool { return pattern != "" && !strings.Contains(pattern, "*") }

// rulesTellPartnersApart reports whether only callers that some rule names are admitted, and those
// have one CN between them, or one name, or each a name that is tied to an address.
func (g *Gate) rulesTellPartnersApart(c Channel) bool {
	closed := g.UserOf(c) != c.User // since a caller that no rule maps is then refused
	commonNames := sets.Set[string]{}
	managers := sets.Set[string]{}
	allTied := true
	for _, r := range g.rules {
		switch {
		case !Generic(r["PROFILE"], c.Name) || r["TYPE"] == "USERMAP" || !slices.Contains(mappings, r["TYPE"]):
		case r.blocks():
			closed = closed || r.fitsEveryPartner()
		default:
			commonNames[strings.ToLower(commonNameIn(r["SSLPEER"]))] = true
			managers[r["QMNAME"]] = true
			allTied = allTied && isExact(r["QMNAME"]) && cmp.Or(r["ADDRESS"], "*") != "*"
		}
	}
	return closed && (allTied || isOneExact(commonNames) || isOneExact(managers))
}

func isOneExact(patterns sets.Set[string]) bool {
	for pattern := range patterns {
		return len(patterns) == 1 && isExact(pattern)
	}
	return false
}

func (r rule) fitsEveryPartner() bool {
	anySubject := !strings.Contains(r["SSLPEER"], ",") && commonNameIn(r["SSLPEER"]) == "*"
	return cmp.Or(r["ADDRESS"], "*") == "*" && (r["TYPE"] == "ADDRESSMAP" || r["QMNAME"] == "*" || anySubject)
}

// shutByUser reports whether a receiver has a user who may put nowhere, which is how MQSC scripts close one.
func (g *Gate) shutByUser(c Channel, rights *Rights) bool {
	if !c.IBMDefaults || c.Type != Receiver || c.Address != "" {
		return false
	}
	user := g.UserOf(c)
	return user != "" && !rights.index.Delivers(user)
}

func errShutByUser(c Channel, user string) error {
	return refusal("channel %s puts as user %s, who may put to no queue: there, run "+
		"SET AUTHREC PROFILE(QUEUE) OBJTYPE(QUEUE) PRINCIPAL('%[2]s') AUTHADD(PUT)", c.Name, user)
}
