package transfer

import (
	"cmp"
	"slices"
	"time"

	"github.com/bargemq/barge/ipc/wire"
	"github.com/bargemq/barge/qmgr/internal/ordered"
	"github.com/bargemq/barge/qmgr/internal/queues"
)

// A cut link's message keeps its chunks, and loses its room for the rest. So two that are half received
// may each hold what the other needs. After standoffPatience, one of them is dropped, and is sent again.
const (
	standoffPatience = time.Minute
	// standoffReview is the time between two looks after that, since each goes through all links and queues.
	standoffReview = 10 * time.Second
)

// stranded returns how much is stored of a message that was refused for space, and 0 if there is none such.
func (it *intake) stranded() int64 {
	if wire.ReasonOf(it.refusal) != wire.NoSpace || len(it.reserved) > 0 || len(it.asking) == 0 {
		return 0
	}
	d := it.asking[0]
	if stored := it.in.storedOf(d); stored < d.CargoSize { // the message of a whole one may be on its way
		return stored
	}
	return 0
}

// endStandoff drops the smallest of its rivals, if they are all that keeps the message from finishing.
func (it *intake) endStandoff(n *queues.Need, refusal error) {
	t := it.in.session.table
	if it.Line != &t.queues.Lines.Disk || it.stranded() == 0 {
		return
	}
	now := t.queues.Now()
	p := it.in.seq.partials[it.asking[0].Cargo] // which outlives a link that keeps breaking
	if p.nextLook.IsZero() {
		p.nextLook = now.Add(standoffPatience)
	}
	if now.Before(p.nextLook) {
		return
	}
	p.nextLook = now.Add(standoffReview)
	rivals, bytes := it.rivals()
	if len(rivals) == 0 || !t.queues.FitsOnlyWith(n, refusal, bytes) {
		return
	}
	loser := slices.MinFunc(rivals, func(a, b *intake) int { return cmp.Compare(a.stranded(), b.stranded()) })
	t.warnOfDropped(loser.in.seq, loser.stranded(), "another needs its room")
	t.dropPartial(loser.in.seq, loser.asking[0].Cargo)
	loser.in.session.commit()
	p.nextLook = now.Add(standoffPatience) // the store has yet to free it
}

// rivals returns the others that are stranded, and how much they hold.
func (it *intake) rivals() (rivals []*intake, bytes int64) {
	for _, seq := range ordered.Values(it.in.session.table.sequences) {
		if seq.owner == nil || len(seq.partials) == 0 {
			continue
		}
		in, receives := seq.owner.link.(*inbound)
		if !receives {
			continue
		}
		for _, other := range in.inOrder {
			if other != it && other.stranded() > 0 {
				rivals = append(rivals, other)
				bytes += other.stranded()
			}
		}
	}
	return rivals, bytes
}
