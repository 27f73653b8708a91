package transfer

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/bargemq/barge/config"
	"github.com/bargemq/barge/ipc/wire"
)

// A partner that restarts, or is rebuilt, never comes back as it was before. So when one that
// had been replaced connects again, two managers are using its name.

const (
	// namesakeNews is how long that is worth attention after it was last seen.
	namesakeNews = 5 * time.Minute
	maxNamesakes = 8
	// A dead run's last call may come late, and displace the live one. So each of two runs must return this often.
	returnsOfEachRun = 3
)

type partnerKey struct{ channel, partner string }

// A visitor is one run of one manager. A released one gives no run.
type visitor struct {
	store wire.StoreID
	run   uint64
}

// visitors are those who have lately connected under one name.
type visitors struct {
	recent     []visitor // the latest last
	returns    map[visitor]int
	lastReturn time.Time
	proven     bool // since returns were last forgotten
	// toldAt is when the partner last said that this manager has a namesake.
	toldAt time.Time
}

func (v *visitors) several(now time.Time) bool {
	return v != nil && v.proven && now.Sub(v.lastReturn) < namesakeNews
}

func (v *visitors) noteReturn(who, displaced visitor, now time.Time) {
	if v.returns == nil || now.Sub(v.lastReturn) >= namesakeNews {
		v.returns = map[visitor]int{}
		v.proven = false
	}
	maps.DeleteFunc(v.returns, func(old visitor, _ int) bool { return !slices.Contains(v.recent, old) })
	v.lastReturn = now
	v.returns[who]++
	if who.store != displaced.store || min(v.returns[who], v.returns[displaced]) >= returnsOfEachRun {
		v.proven = true
	}
}

// meet notes who has connected.
func (t *Table) meet(channel, partner string, store wire.StoreID, offer wire.Offer) {
	key := partnerKey{channel, partner}
	now := t.queues.Now()
	who := visitor{store, offer.Run}
	if t.visitors[key] == nil {
		if len(t.visitors) >= maxSequences {
			clear(t.visitors)
		}
		t.visitors[key] = new(visitors)
	}
	v := t.visitors[key]
	if offer.Namesake {
		v.toldAt = now
	}
	at := slices.Index(v.recent, who)
	if last := len(v.recent) - 1; at >= 0 && at < last {
		v.noteReturn(who, v.recent[last], now)
	}
	if at >= 0 {
		v.recent = slices.Delete(v.recent, at, at+1)
	}
	v.recent = append(v.recent[max(len(v.recent)+1-maxNamesakes, 0):], who)
}

// offer returns what this end tells a partner as their link begins.
func (s *Session) offer(partner string) wire.Offer {
	t := s.table
	return wire.Offer{
		Features: wire.ChannelFeatures, ByQueue: s.wantsQueueOrder(), Run: t.run,
		Namesake: t.visitors[partnerKey{s.Def.Name, partner}].several(t.queues.Now()),
	}
}

// agreeOrder reports whether a link is to have order = "queue".
func (s *Session) agreeOrder(theirs wire.Offer, partner string) bool {
	wanted := s.wantsQueueOrder()
	if theirs.Features&wire.Declarations != 0 {
		return wanted || theirs.ByQueue
	}
	if wanted {
		s.orderRefusedBy = partner
		s.table.queues.PurgeLog.Warn().Str("channel", s.Def.Name).Str("partner", partner).
			Msg(`the partner's Barge is too old for order = "queue", so a full queue will pause the whole channel`)
	}
	return false
}

func (s *Session) wantsQueueOrder() bool {
	return cmp.Or(s.Def.Order, s.carrier.order) == config.QueueOrder
}
