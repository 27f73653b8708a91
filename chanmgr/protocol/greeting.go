package protocol

import (
	"cmp"
	"time"

	"github.com/bargemq/barge/config"
	"github.com/bargemq/barge/ipc/wire"
)

// An End is one end of a channel.
type End struct {
	Manager string
	Channel config.Channel
}

// Terms are what two ends have agreed for one connection.
type Terms struct {
	Partner      string
	Heartbeat    time.Duration
	Compress     bool
	MaxBandwidth int64 // 0 for no cap
}

// Silence is how long a link may bring no byte before it counts as dead.
func (t Terms) Silence() time.Duration { return t.Heartbeat * 5 / 2 }

func (e End) role() wire.Role {
	if e.Channel.Type == config.Sender {
		return wire.RoleSender
	}
	return wire.RoleReceiver
}

// Hello is how the end that dials introduces itself.
func (e End) Hello() wire.Hello {
	return wire.Hello{
		Role: e.role(), Name: e.Channel.Name, Manager: e.Manager, Heartbeat: time.Duration(e.Channel.Heartbeat), Secret: e.secret(),
		Features: wire.Zstd, Compress: e.Channel.Compress, MaxBandwidth: int64(e.Channel.MaxBandwidth),
	}
}

func (e End) secret() string {
	if !e.Channel.Secure() {
		return ""
	}
	return e.Channel.JoinSecret
}

// Admit decides on a partner that has dialled in.
func (e End) Admit(hello wire.Hello) (Terms, *wire.Welcome, error) {
	if hello.Role == e.role() {
		return Terms{}, nil, wire.Errorf(wire.WrongPartner, "channel %s is a %s at both ends: make one a sender and the other a receiver", e.Channel.Name, e.Channel.Type)
	}
	terms, err := e.agree(hello.Manager, hello.Heartbeat, hello.MaxBandwidth)
	welcome := &wire.Welcome{Version: wire.Version, Manager: e.Manager, Heartbeat: terms.Heartbeat, MaxBandwidth: terms.MaxBandwidth}
	if terms.Compress = hello.Features&wire.Zstd != 0 && (hello.Compress || e.Channel.Compress); terms.Compress {
		welcome.Features = wire.Zstd
	}
	return terms, welcome, err
}

// Welcomed decides on the partner that answered the dial.
func (e End) Welcomed(welcome wire.Welcome) (Terms, error) {
	terms, err := e.agree(welcome.Manager, welcome.Heartbeat, welcome.MaxBandwidth)
	terms.Compress = welcome.Features&wire.Zstd != 0
	return terms, err
}

func (e End) agree(partner string, heartbeat time.Duration, rate int64) (Terms, error) {
	switch want := e.Channel.Partner; {
	case config.CheckName(partner) != nil:
		return Terms{}, wire.Errorf(wire.ProtocolError, "the partner gave no valid name")
	case want != "" && partner != want:
		return Terms{}, wire.Errorf(wire.WrongPartner, "channel %s at %s expects partner %s, but has met %s: correct its partner, or the address",
			e.Channel.Name, e.Manager, want, partner)
	case partner == e.Manager:
		return Terms{}, wire.Errorf(wire.WrongPartner, "both managers are named %s: give each a name of its own", partner)
	}
	terms := Terms{Partner: partner, Heartbeat: max(min(heartbeat, time.Duration(e.Channel.Heartbeat)), config.MinHeartbeat), MaxBandwidth: int64(e.Channel.MaxBandwidth)}
	if rate > 0 {
		terms.MaxBandwidth = max(min(rate, cmp.Or(terms.MaxBandwidth, rate)), config.MinBandwidth)
	}
	return terms, nil
}
