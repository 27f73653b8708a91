package admission

import (
	"github.com/bargemq/barge/config/internal/attrs"
	"github.com/bargemq/barge/config/internal/chlauth"
	"github.com/bargemq/barge/internal/wildcard"
)

// Manager is what ALTER QMGR has said about access.
type Manager struct {
	AuthInfo      string // CONNAUTH: the one in force, or "" for none
	RulesDisabled bool   // CHLAUTH(DISABLED)
	KeyRepository string // SSLKEYR
}

// ParseManager reads the QMGR record.
func ParseManager(a attrs.Map) Manager {
	return Manager{
		AuthInfo:      a["CONNAUTH"],
		RulesDisabled: a["CHLAUTH"] == "DISABLED",
		KeyRepository: a["SSLKEYR"],
	}
}

// An AuthInfo says who must give a password.
type AuthInfo struct {
	Clients, Local chlauth.PasswordCheck
	// KeepsChannelUser is ADOPTCTX(NO): a client's password does not make it the user that it named.
	KeepsChannelUser bool
}

// ParseAuthInfo reads an AUTHINFO record. One that has no attributes at all counts as undefined, and gives nil.
func ParseAuthInfo(a attrs.Map) *AuthInfo {
	if a == nil {
		return nil
	}
	return &AuthInfo{
		Clients:          chlauth.PasswordCheck(a["CHCKCLNT"]),
		Local:            chlauth.PasswordCheck(a["CHCKLOCL"]),
		KeepsChannelUser: a["ADOPTCTX"] == "NO",
	}
}

// A ClientChannel is a SVRCONN.
type ClientChannel struct {
	Name             string
	User             string
	Closed           bool // stopped, or allowed no instances
	NeedsTLS         bool
	NeedsCertificate bool
	Subject          chlauth.Subject
}

// ParseClientChannel reads a channel's record, if that is a SVRCONN's.
func ParseClientChannel(name string, a attrs.Map) (c ClientChannel, ok bool) {
	if a["CHLTYPE"] != "SVRCONN" {
		return ClientChannel{}, false
	}
	needsTLS := a["SSLCIPH"] != ""
	return ClientChannel{
		Name:             name,
		User:             a["MCAUSER"],
		Closed:           a["STATUS"] == "STOPPED" || a["MAXINST"] == "0" || a["MAXINSTC"] == "0",
		NeedsTLS:         needsTLS,
		NeedsCertificate: needsTLS && a["SSLCAUTH"] != "OPTIONAL",
		Subject:          chlauth.Subject(a["SSLPEER"]),
	}, true
}

// A Lockout stands in for a restriction whose command failed. It refuses all whom that might have.
type Lockout struct {
	Name   string
	Reason string
	Needs  []string // what a corrected command must have

	Channels string // where * is any text; "" for none
	Clients  bool   // whether it refuses clients when no SVRCONN is defined
	AuthInfo string // it refuses clients while this one is in force
	Local    bool   // whether it refuses callers of the manager's own socket; with an AuthInfo, only while in force
}

// ParseLockout reads a LOCKOUT record.
func ParseLockout(name string, a attrs.Map) Lockout {
	return Lockout{
		Name:     name,
		Reason:   a["REASON"],
		Needs:    a.List("NEEDS"),
		Channels: a["CHANNEL"],
		Clients:  a["CLIENTS"] != "",
		AuthInfo: a["AUTHINFO"],
		Local:    a["LOCAL"] != "",
	}
}

// Covers reports whether the lockout closes a channel.
func (l Lockout) Covers(channel string) bool {
	return l.Channels != "" && wildcard.Match(l.Channels, channel)
}
