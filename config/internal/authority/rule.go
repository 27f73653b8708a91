// Package authority answers whether a user has a privilege on a queue or on the manager. It indexes the rules that
// grants and SET AUTHREC make, with the groups through which they reach a user.
package authority

import (
	"fmt"
	"slices"
	"strings"

	"github.com/bargemq/barge/config/internal/names"
	"github.com/bargemq/barge/config/internal/profile"
	"github.com/bargemq/barge/internal/topic"
	"github.com/bargemq/barge/internal/wildcard"
)

// A Privilege is a right on a queue, or on the manager.
type Privilege string

// The privileges.
const (
	Deliver Privilege = "deliver"
	Fetch   Privilege = "fetch"
	Browse  Privilege = "browse"
	GetProp Privilege = "getprop"
	SetProp Privilege = "setprop"
	GetSec  Privilege = "getsec"
	SetSec  Privilege = "setsec"
	// All is short for those above. It is spelt out before a Rule is made.
	All Privilege = "all"

	Display   Privilege = "display"
	Unlimited Privilege = "unlimited"
)

// The privileges of each kind, in the order that they are shown.
var (
	OnQueue   = []Privilege{Deliver, Fetch, Browse, GetProp, SetProp, GetSec, SetSec}
	OnManager = []Privilege{Display, Unlimited}
)

// Convert copies privileges between this package's type and another's.
func Convert[To, From ~string](privileges []From) []To {
	converted := make([]To, len(privileges))
	for i, p := range privileges {
		converted[i] = To(p)
	}
	return converted
}

// A Rule gives a grantee privileges.
type Rule struct {
	Who        string
	Scope      Scope
	Privileges []Privilege
	// Lasting is false for a rule that goes when its dynamic queue does.
	Lasting bool
}

func (r *Rule) gives(privilege Privilege) bool { return slices.Contains(r.Privileges, privilege) }

func (r *Rule) givesLastingDelivery() bool { return r.Lasting && r.gives(Deliver) }

// A Scope is the addresses that a rule is about. One with no text is the manager itself.
type Scope struct {
	text string

	isProfile bool
	profile   profile.Profile
	onObjects bool // the profile is of topic objects, and not of queues

	queue, manager string
	topics         string // a pattern, if it is about topics
	remote         bool
}

// ProfileScope parses an IBM MQ profile, which is about local names only.
func ProfileScope(text string) Scope {
	name, onObjects := topic.ObjectIn(text)
	return Scope{text: text, isProfile: true, profile: profile.Parse(name), onObjects: onObjects}
}

// PatternScope parses an address whose queue and manager may each end in *. One with no
// manager covers only local names, so a wildcard never opens a route by accident.
func PatternScope(text string) Scope {
	if pattern, isTopic := topic.In(text); isTopic {
		return Scope{text: text, topics: pattern}
	}
	queue, manager, remote := strings.Cut(text, "@")
	return Scope{text: text, queue: queue, manager: manager, remote: remote}
}

// CheckPattern refuses text that is not for PatternScope.
func CheckPattern(text string) error {
	if pattern, isTopic := topic.In(text); isTopic {
		return topic.CheckPattern(pattern)
	}
	parts := strings.Split(text, "@")
	for i, part := range parts {
		if prefix, ok := strings.CutSuffix(part, "*"); ok {
			parts[i] = prefix + "x"
		}
	}
	if _, err := names.ParseAddress(strings.Join(parts, "@")); err != nil {
		return fmt.Errorf("%.160q is not an address such as ORDERS, ORDERS@HQ, SHOP.* or topic=prices/#", text)
	}
	return nil
}

// Covers reports whether an address is in the scope. A pattern of topics is, if any of those are.
func (s *Scope) Covers(a names.Address) bool {
	if name, isTopic := topic.In(a.Queue); isTopic || s.topics != "" {
		return isTopic && s.topics != "" && topic.Overlap(s.topics, name)
	}
	if name, isObject := topic.ObjectIn(a.Queue); isObject || s.onObjects {
		return isObject && s.onObjects && s.profile.Fits(name)
	}
	if s.isProfile {
		return a.Manager == "" && s.profile.Fits(a.Queue)
	}
	return s.remote == (a.Manager != "") && wildcard.Match(s.queue, a.Queue) && wildcard.Match(s.manager, a.Manager)
}
