// Package chlauth parses MQSC's CHLAUTH records into rules, puts them in order of precedence, and finds
// those that fit a caller by its address, certificate or name. Package admission acts on what it finds.
package chlauth

import (
	"crypto/x509"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"github.com/bargemq/barge/config/internal/attrs"
	"github.com/bargemq/barge/internal/wildcard"
)

// A Type is a rule's TYPE.
type Type string

// The types.
const (
	SubjectMap   Type = "SSLPEERMAP"
	UserMap      Type = "USERMAP"
	ManagerMap   Type = "QMGRMAP"
	AddressMap   Type = "ADDRESSMAP"
	BlockAddress Type = "BLOCKADDR"
	BlockUser    Type = "BLOCKUSER"
)

// A UserSource is a rule's USERSRC: what becomes of the callers that it fits.
type UserSource string

// The sources.
const (
	ChannelUser UserSource = "CHANNEL"
	MappedUser  UserSource = "MAP"
	NoAccess    UserSource = "NOACCESS"
)

// A PasswordCheck is a CHCKCLNT or a CHCKLOCL: who must give a password. Its other values ask nobody to.
type PasswordCheck string

// The checks that ask for a password.
const (
	Required          PasswordCheck = "REQUIRED"
	RequiredForAdmins PasswordCheck = "REQDADM"
)

// A Rule is one CHLAUTH record. The zero Rule stands for none.
type Rule struct {
	Profile  string // the channels that it is about, where * is any text
	Type     Type
	WarnOnly bool

	// The callers that a mapping fits.
	Address    AddressPattern
	Subject    Subject
	ClientUser string
	Manager    string // where * is any text

	// What a mapping does with them.
	Source   UserSource
	User     string
	Password PasswordCheck

	BlockedAddresses []AddressPattern
	BlockedUsers     []string
}

// Parse reads a record as it is stored. Package mqsc has checked it.
func Parse(a attrs.Map) Rule {
	r := Rule{
		Profile:      a["PROFILE"],
		Type:         Type(a["TYPE"]),
		WarnOnly:     a["WARN"] == "YES",
		Address:      ParseAddressPattern(a["ADDRESS"]),
		Subject:      Subject(a["SSLPEER"]),
		ClientUser:   a["CLNTUSER"],
		Manager:      a["QMNAME"],
		Source:       UserSource(a["USERSRC"]),
		User:         a["MCAUSER"],
		Password:     PasswordCheck(a["CHCKCLNT"]),
		BlockedUsers: a.List("USERLIST"),
	}
	for _, text := range a.List("ADDRLIST") {
		r.BlockedAddresses = append(r.BlockedAddresses, ParseAddressPattern(text))
	}
	return r
}

func (r Rule) String() string { return fmt.Sprintf("CHLAUTH('%s') TYPE(%s)", r.Profile, r.Type) }

// Exists reports whether r is a rule, and not the lack of one.
func (r *Rule) Exists() bool { return r.Type != "" }

// Covers reports whether the rule is about a channel.
func (r *Rule) Covers(channel string) bool { return wildcard.Match(r.Profile, channel) }

// Blocks reports whether a mapping refuses the callers that it fits.
func (r *Rule) Blocks() bool { return r.Source == NoAccess }

// A Caller is what is known of someone who has connected over the network.
type Caller struct {
	Address     netip.Addr
	TLS         bool
	Certificate *x509.Certificate // only if an authority vouches for it
	Unvouched   *x509.Certificate // otherwise, which counts only against the caller
	Manager     string            // a partner's name
	User        string            // who a client has proved to be
	Password    bool              // whether it proved that with a password
}

// fits gives a rule that blocks the benefit of any doubt.
func (r *Rule) fits(c Caller) bool {
	if !r.Address.Fits(c.Address) {
		return false
	}
	switch r.Type {
	case SubjectMap:
		return r.Subject.Fits(c.Certificate) || r.Blocks() && r.Subject.Fits(c.Unvouched)
	case UserMap:
		named := r.ClientUser == c.User || r.Blocks() && strings.EqualFold(r.ClientUser, c.User)
		return c.Manager == "" && c.User != "" && named
	case ManagerMap:
		return c.Manager != "" && wildcard.Match(r.Manager, c.Manager)
	}
	return r.Type == AddressMap
}

func (r *Rule) blocksAddress(addr netip.Addr) bool {
	fits := func(p AddressPattern) bool { return p.Fits(addr) }
	return r.Type == BlockAddress && slices.ContainsFunc(r.BlockedAddresses, fits)
}

// MapsPartners reports whether the rule is of a type that can decide on another manager.
func (r *Rule) MapsPartners() bool {
	return r.Type == SubjectMap || r.Type == ManagerMap || r.Type == AddressMap
}

// FitsEveryPartner reports whether a mapping asks nothing particular of another manager.
func (r *Rule) FitsEveryPartner() bool {
	return r.Address.IsAny() && (r.Type == AddressMap || r.Manager == "*" || r.Subject.isAny())
}
