package backup

import (
	"github.com/bargemq/barge/ipc/admin"
	"github.com/bargemq/barge/ipc/home"
	"github.com/bargemq/barge/ipc/wire"
	"github.com/bargemq/barge/qmgr/internal/state"
	"github.com/bargemq/barge/qmgr/internal/store"
)

// Salvage returns a Copy of what can be read of a damaged store, and passes lost
// what cannot. It changes nothing there. The record may be zero.
func Salvage(fs store.FS, record home.StoreRecord, lost func(admin.Loss)) (*Copy, error) {
	s := state.NewSalvager()
	remains, err := store.Salvage(fs, record.Label, s.Replay)
	if err != nil {
		return nil, err
	}
	for _, gap := range remains.Gaps {
		lost(LossOf(gap))
	}
	s.NameManager(record.Manager)
	made := s.NameQueues()
	s.NumberDestinations()
	made = append(made, s.NameQueues()...)

	v := verifier{state: s.State, blobs: remains.Reader}
	known := map[wire.MessageID]bool{}
	v.dropUnreadable(lost, func(m *wire.Message) {
		s.NoteUses(m)
		if len(remains.Exposed) > 0 {
			known[m.ID] = true
		}
	})
	var m wire.Message
	for _, ref := range remains.Exposed {
		if !s.Placed(ref) && v.readWhole(ref, &m) == nil && m.Persistent && m.Check() == nil && !known[m.ID] {
			known[m.ID] = true
			s.AddStray(ref, &m)
		}
	}
	made = append(made, s.NameQueues()...)
	s.DistrustSenders(len(remains.Gaps) > 0)
	s.Restart()

	salvaged := NewCopy(s.State, remains.Reader)
	for _, q := range made {
		salvaged.Unplaced += q.Depth()
	}
	return salvaged, nil
}
