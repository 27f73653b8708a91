package config

import (
	"slices"
	"strings"
	"time"

	"github.com/bargemq/barge/config/internal/names"
	"github.com/bargemq/barge/config/internal/suggest"
	"github.com/bargemq/barge/ipc/secure"
)

func (v *validator) channel(c Channel) {
	v.check("name", CheckName(c.Name))
	v.check("type", suggest.OneOf(c.Type, Sender, Receiver))
	v.optional("description", c.Description, names.CheckText)
	v.optional("partner", c.Partner, CheckName)
	v.channelTuning(c)
	v.optional("transmission_queue", c.TransmissionQueue, CheckName)
	v.optional("user", c.User, names.CheckText)
	v.check("allow", c.Allow.check())
	heartbeat := time.Duration(c.Heartbeat)
	v.refuse(heartbeat < MinHeartbeat || heartbeat > maxHeartbeat, "heartbeat", "must be from 100ms to 1h")
	needsPartner := (c.Type == Sender || c.Address != "") && !c.IBMDefaults
	v.refuse(needsPartner && c.Partner == "" || c.Type == Sender && c.Serves() == "", "partner",
		"is missing: name the manager at the other end")
	v.refuse(c.Partner != "" && c.Partner == v.catalog.Manager.Name, "partner",
		"is this manager itself: name the manager at the other end")
	v.refuse(c.Address == "" && len(c.Allow) == 0 && !c.Secure() && !c.IBMDefaults, "address",
		`is missing: set address = "HOST:PORT" to dial the partner, or name who may dial in, with peers or allow`)
	v.channelPeers(c)
	v.refuse(c.Address != "" && len(c.Allow) > 0, "allow",
		"is only for the end that listens, and this end has an address to dial")
	v.refuse(c.Type == Sender && c.User != "", "user", "is only for a receiver")
	v.refuse(c.Type == Receiver && c.TransmissionQueue != "", "transmission_queue", "is only for a sender")
}

func (v *validator) channelTuning(c Channel) {
	if c.Address != "" {
		for address := range strings.SplitSeq(string(c.Address), ",") {
			v.check("address", CheckHostPort(strings.TrimSpace(address)))
		}
	}
	v.refuse(len(c.Address.List()) > maxAddresses, "address",
		"has over 8: list fewer, or use a name that resolves to several")
	v.refuse(c.MaxRetryPause != 0 && (c.LongestRetry() < MinHeartbeat || c.LongestRetry() > 24*time.Hour),
		"max_retry_pause", "must be from 100ms to 24h")
	v.refuse(c.MaxRetryPause != 0 && c.Address == "", "max_retry_pause", "is only for the end that dials")
	v.refuse(c.OnDemand && (c.Type != Sender || c.Address == ""), "on_demand", "is only for a sender that dials")
	v.refuse(c.IdleTime != 0 && !c.OnDemand, "idle_time", "is only for a channel with on_demand")
	v.refuse(c.Idle() < MinHeartbeat || c.Idle() > 24*time.Hour, "idle_time", "must be from 100ms to 24h")
	v.refuse(c.MaxBandwidth != 0 && c.MaxBandwidth < MinBandwidth, "max_bandwidth",
		"must be at least 100 bytes a second, or 0 for no cap")
	v.refuse(c.DeadLetterAfter != 0 && c.Type == Sender, "dead_letter_after", "is only for a receiver")
	if c.Order != "" {
		v.check("order", suggest.OneOf(c.Order, ChannelOrder, QueueOrder))
	}
}

func (v *validator) channelPeers(c Channel) {
	v.certificates(c.Certificates)
	v.peers("peers", c.Peers)
	v.peers("revoked", c.Revoked)
	isSubject := func(p secure.Peer) bool { return !p.IsPin() }
	v.refuse(slices.ContainsFunc(c.Revoked, isSubject), "revoked",
		"takes only pins: revoke a certificate that an authority signed in crl")
	v.refuse(c.CA == "" && slices.ContainsFunc(c.Peers, isSubject), "ca",
		"is missing: anyone can claim a subject, so name the authority that vouches for it")
	v.refuse(c.Partner == "" && slices.ContainsFunc(c.Peers, secure.Peer.IsPin), "partner",
		"is missing: a pin does not say whose it is, so give each pinned partner a channel of its own")
	v.refuse((c.CA != "" || c.Certificate != "") && len(c.Peers)+len(c.Revoked) == 0 && !c.IBMDefaults, "peers",
		`is missing: name the certificates to accept, such as ["CN=hq.example.com"]`)
}
