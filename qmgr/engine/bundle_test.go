package engine_test

import (
	"encoding/binary"
	"fmt"
	"math"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/bargemq/barge/config"
	"github.com/bargemq/barge/ipc/wire"
	et "github.com/bargemq/barge/qmgr/engine/enginetest"
)

// A pipeliner is a numbering client, with a manager of its own.
type pipeliner struct {
	t       *testing.T
	m       *et.Manager
	conn    *et.Conn
	ticket  wire.Ticket
	bundles bool
	number  uint64
	frames  int // of answers
	// persistent are the numbers of such puts.
	persistent []uint64
}

func newPipeliner(t *testing.T, seed uint64, bundles bool) *pipeliner {
	p := &pipeliner{t: t, m: et.New(t, "QM", seed, "Q"), bundles: bundles}
	p.conn = p.m.Client(et.Admin)
	p.conn.Agree(wire.ClientFeatures)
	var err error
	p.ticket, err = p.conn.Ticket()
	require.NoError(t, err)
	return p
}

func (p *pipeliner) send(head wire.Puts, puts []wire.Put) {
	head.Number = p.number + 1
	for _, f := range puts {
		p.number++
		if f.Persistence != wire.NonPersistent {
			p.persistent = append(p.persistent, p.number)
		}
		head.Members = new(wire.Encoder).AppendMember(head.Members, &f)
		f.Request = head.Pipeline
		f.Pipeline = head.Pipeline
		f.Address = head.Address
		f.Wait = head.Wait
		f.Number = p.number
		if !p.bundles {
			require.NoError(p.t, p.conn.Handle(&f))
		}
	}
	if p.bundles {
		require.NoError(p.t, p.conn.Handle(&head))
	}
	p.m.Dispatch()
}

// answers returns one for each put. Reading them syncs no more than they wait for.
func (p *pipeliner) answers() (all []wire.Frame) {
	for p.conn.Pending() > 0 {
		p.frames++
		f := p.conn.Next()
		stored, ok := f.(*wire.Stored)
		if !ok {
			all = append(all, f)
			continue
		}
		each := *stored
		each.More = 0
		for range 1 + stored.More {
			all = append(all, new(each))
			each.ID = each.ID.Next()
		}
	}
	return all
}

func (p *pipeliner) history() wire.History {
	c := p.m.Client(et.Admin)
	require.NoError(p.t, c.Do(&wire.Recall{Request: 1, Ticket: p.ticket}))
	return c.Next().(*wire.Recalled).History
}

func randomPuts(r *rand.Rand) []wire.Put {
	puts := make([]wire.Put, 1+r.IntN(12))
	for i := range puts {
		f := &puts[i]
		f.Message = wire.Message{Body: fmt.Append(nil, r.Uint32()), Type: 1}
		switch r.IntN(40) {
		case 0:
			f.Message.Type = 0 // which is refused
		case 1, 2, 3:
			f.Persistence = wire.NonPersistent
		case 4, 5, 6:
			f.Key = fmt.Sprint(r.IntN(3))
			f.Message.Body = []byte(f.Key)
		case 7, 8:
			f.Message.Priority = 5
		}
	}
	return puts
}

func TestBundleDoesWhatItsPutsWould(t *testing.T) {
	var frames [2]int
	for seed := range uint64(60) {
		r := rand.New(rand.NewPCG(seed, 0))
		both := [2]*pipeliner{newPipeliner(t, seed, false), newPipeliner(t, seed, true)}
		for _, p := range both {
			p.m.Alter("Q", func(q *config.Queue) { q.MaxDepth = 25 })
		}
		for pipeline := range uint64(12) {
			head := wire.Puts{Pipeline: 1 + pipeline/2, Address: "Q", Wait: time.Duration(seed%2) * time.Hour}
			puts := randomPuts(r)
			take := 1 + r.IntN(8)
			for _, p := range both {
				p.send(head, puts)
			}
			require.Equal(t, both[0].answers(), both[1].answers(), "seed %d", seed)
			require.Equal(t, both[0].m.Client(et.Admin).Take("Q", take), both[1].m.Client(et.Admin).Take("Q", take))
		}
		require.Equal(t, both[0].answers(), both[1].answers(), "seed %d", seed)
		for i, p := range both {
			frames[i] += p.frames
			p.m.Kill()
		}
		require.Equal(t, both[0].m.Browse("Q"), both[1].m.Browse("Q"), "seed %d", seed)
		singly, bundled := both[0].history(), both[1].history()
		for _, number := range both[0].persistent { // a History may lack the others
			require.Equal(t, singly.Has(number), bundled.Has(number), "seed %d, number %d", seed, number)
		}
	}
	require.Less(t, frames[1], frames[0]*4/5)
}

func TestBundleIsConfirmedOnlyOnceSynced(t *testing.T) {
	p := newPipeliner(t, 1, true)
	plain := *et.Put("", "kept")
	p.send(wire.Puts{Pipeline: 1, Address: "Q"}, []wire.Put{plain, plain, plain})
	require.Equal(t, &wire.Stored{Request: 1, ID: p.ticket.IDOf(1), Persistent: true, More: 2}, p.conn.Next())
	p.send(wire.Puts{Pipeline: 1, Address: "Q"}, []wire.Put{*et.Put("", "unconfirmed")})
	p.m.PowerCut()
	require.Equal(t, []string{"kept", "kept", "kept"}, et.Bodies(p.m.Browse("Q")))
	require.Equal(t, []wire.Run{{First: 1, Last: 3}}, p.history().Runs)
}

func TestMalformedBundleKeepsWhatCameBefore(t *testing.T) {
	p := newPipeliner(t, 1, true)
	members := append(new(wire.Encoder).AppendMember(nil, et.Put("", "sound")), 0x80)
	require.Error(t, p.conn.Do(&wire.Puts{Pipeline: 1, Address: "Q", Number: 1, Members: members}))
	require.Equal(t, p.ticket.IDOf(1), p.conn.Next().(*wire.Stored).ID)
	require.Equal(t, wire.ProtocolError, p.conn.Next().(*wire.Done).Reason)
	p.m.PowerCut()
	require.Equal(t, []string{"sound"}, et.Bodies(p.m.Browse("Q")))
}

func TestBundleWithABadHeadStoresNothing(t *testing.T) {
	longest := strings.Repeat("Q", wire.MaxBundleAddress)
	for _, c := range []struct {
		head wire.Puts
		want wire.Reason
	}{
		{wire.Puts{Pipeline: 0, Address: "Q", Number: 1}, wire.ProtocolError},
		{wire.Puts{Pipeline: 1, Address: "Q", Number: 0}, wire.ProtocolError},
		{wire.Puts{Pipeline: 1, Address: "Q", Number: math.MaxUint64}, wire.ProtocolError},
		{wire.Puts{Pipeline: 1, Address: longest + "Q", Number: 1}, wire.ProtocolError},
		{wire.Puts{Pipeline: 1, Address: longest, Number: 1}, wire.BadName},
	} {
		p := newPipeliner(t, 1, true)
		c.head.Members = []byte{0, 0, 0, 0}
		_ = p.conn.Do(&c.head) // the answer has any refusal
		require.Equal(t, c.want, p.conn.Next().(*wire.Done).Reason)
		require.Zero(t, p.m.Depth("Q"))
	}
}

func TestAcksRemoveJustTheirMessages(t *testing.T) {
	m := et.New(t, "QM", 1, "Q")
	c := m.Client(et.Admin)
	c.Put("Q", "a", "b", "c", "d")
	stream := c.Hold("Q", 4)[0].Stream
	require.NoError(t, c.Do(&wire.Acks{Stream: stream, Tags: []byte{3, 1}}))
	require.NoError(t, c.Ask(&wire.Flush{Request: 9}))
	m.PowerCut()
	require.Equal(t, []string{"b", "d"}, et.Bodies(m.Browse("Q")))

	c = m.Client(et.Admin)
	stream = c.Hold("Q", 2)[0].Stream
	err := c.Do(&wire.Acks{Stream: stream, Tags: binary.AppendUvarint([]byte{1}, 300)})
	require.ErrorContains(t, err, "holds no delivery 300")
	require.Equal(t, []string{"d"}, et.Bodies(m.Browse("Q")))
}
