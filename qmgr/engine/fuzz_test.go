package engine_test

import (
	"bytes"
	"errors"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/bargemq/barge/config"
	"github.com/bargemq/barge/ipc/admin"
	"github.com/bargemq/barge/ipc/codec"
	"github.com/bargemq/barge/ipc/home"
	"github.com/bargemq/barge/ipc/wire"
	"github.com/bargemq/barge/qmgr/engine"
	et "github.com/bargemq/barge/qmgr/engine/enginetest"
	"github.com/bargemq/barge/qmgr/internal/state"
	"github.com/bargemq/barge/qmgr/internal/store"
	"github.com/bargemq/barge/qmgr/store/memfs"
)

func stream(frames ...wire.Frame) (data []byte) {
	for _, f := range frames {
		data = wire.Append(data, f)
	}
	return data
}

// FuzzSession has a client, a sending partner or a receiving one say anything. The engine
// must outlive it, keep the message that the caller has no right to, and log only what it can replay.
func FuzzSession(f *testing.F) {
	message := wire.Message{Body: []byte("body"), Type: 1, Persistent: true, Destination: "Q@HERE", CorrelID: []byte("c"), ReplyTo: "Q"}
	attached := message
	attached.Cargo, attached.Attachments = 1, []wire.Attachment{{Name: "file", Size: 2}}
	encoded := func(m wire.Message) [][]byte { return [][]byte{new(codec.Codec).Append(nil, &m)} }
	one := wire.Position{Number: 1, Connection: 1}
	f.Add(uint8(0), stream(&wire.Put{Request: 1, Address: "Q", Message: message, Number: 1, Lifetime: 5},
		&wire.Receive{Request: 2, Queue: "A", Messages: 5, Bytes: 500, Select: wire.Selection{CorrelID: "c"}}, &wire.Settle{Stream: 2, Tag: 1, Tx: 1},
		&wire.Put{Request: 3, Address: "R", Tx: 1, Message: message}, &wire.End{Request: 4, Tx: 1, Commit: true, Number: 2}, &wire.Close{Request: 5, Stream: 2}))
	f.Add(uint8(0), stream(&wire.OpenQueue{Request: 2, Queue: "M", Access: wire.ToFetch, As: "Q1"}, &wire.Upload{Request: 1, Address: "Q1", Data: []byte("ab")},
		&wire.Put{Request: 3, Address: "Q1", Message: attached}, &wire.Browse{Request: 4, Queue: "Q1"}, &wire.Credit{Stream: 2, Messages: 1},
		&wire.Close{Request: 5, Stream: 2, Disposal: wire.PurgeAndDelete}, &wire.Recall{Request: 6}, &wire.Forget{}))
	f.Add(uint8(1), stream(&wire.Batch{First: one, Messages: encoded(message)}, &wire.Part{Cargo: 1, Data: []byte("ab")},
		&wire.Batch{Follows: one, First: wire.Position{Number: 2, Connection: 1}, Messages: encoded(attached)}, &wire.Finish{}))
	f.Add(uint8(2), stream(&wire.Confirm{Taken: 1, Crowded: true}, &wire.Confirm{Stopping: true}, &wire.Confirm{Final: true}))
	declare := attached.Declaration(100)
	declare.Request = 1
	waits := &wire.Put{Request: 2, Address: "Q", Message: attached, Wait: time.Second}
	f.Add(uint8(3), stream(&declare, &wire.Upload{Request: 1, Address: "Q", Data: []byte("ab")}, waits, &wire.Close{Stream: 2}))
	members := new(wire.Encoder).AppendMember([]byte{1, 'a', 0}, &wire.Put{Message: message, Key: "key"})
	f.Add(uint8(3), stream(&wire.Puts{Pipeline: 1, Address: "Q", Wait: time.Second, Number: 1, Members: members},
		&wire.Receive{Request: 2, Queue: "Q", Messages: 5, Bytes: 500}, &wire.Acks{Stream: 2, Tags: []byte{2, 1}}))
	f.Add(uint8(4), stream(&declare, &wire.Fragment{Cargo: 1, Data: []byte("a")}, &wire.Part{Cargo: 1, Offset: 1, Data: []byte("b")},
		&wire.Fragment{Data: encoded(attached)[0][:5]}, &wire.Batch{First: one, Continues: true, Messages: [][]byte{encoded(attached)[0][5:]}},
		&declare, &wire.Withdraw{Address: "Q@HERE"}, &wire.Backlog{Messages: 1}))
	f.Add(uint8(5), stream(&wire.Return{Address: "Q@FAR", Reason: wire.QueueFull}, &wire.Room{Request: 1, Reason: wire.NoSpace},
		&wire.Shortage{Managers: []string{"FAR"}}, &wire.Room{Request: 1}, &wire.Confirm{Taken: 1}))

	ready := everyObject(f)
	ready.Change(func(c *config.Catalog) {
		delete(c.Queues, "K")
		for _, queue := range []config.Pattern{"Q*", "A", "R", "M"} {
			c.Grants["ann on "+string(queue)] = config.Grant{Who: "ann", Queue: queue, Privileges: []config.Privilege{config.Deliver, config.Fetch, config.Browse}}
		}
	})
	ready.Client(et.Admin).Put("OLD", "precious")
	ready.Client(et.Admin).Put("R", "on its way")
	f.Fuzz(func(t *testing.T, role uint8, data []byte) {
		m := et.Open(t, ready.Disk.AfterKill(), 1)
		c := m.Client(engine.Caller{User: "ann"})
		_, _ = c.Ticket()
		offer := wire.Offer{Features: wire.ChannelFeatures, ByQueue: role > 127}
		switch role % 6 { // as released, and then with every feature
		case 1:
			c, _ = attachReceiver(t, m)
		case 2:
			c = attachSender(t, m)
		case 3:
			c.Agree(wire.ClientFeatures)
		case 4:
			c = m.Channel("IN")
			require.NoError(t, c.Do(&wire.Attach{Partner: "FAR", Store: partnerStore, Offer: offer}))
		case 5:
			c = m.Channel("OUT")
			offer.ByQueue = true
			require.NoError(t, errors.Join(c.Do(&wire.Attach{Partner: "FAR"}), c.Do(&wire.Opened{Store: partnerStore, Offer: offer})))
		}
		frames := wire.NewReader(bytes.NewReader(data))
		for frame, err := frames.Next(); err == nil; frame, err = frames.Next() {
			_ = c.Do(frame) // most are refused
		}
		m.Advance(time.Minute)
		c.Hangup()
		require.NoError(t, m.Log().Flush())
		m.Kill()
		require.Equal(t, []string{"precious"}, et.Bodies(m.Browse("OLD")))
	})
}

// FuzzReplay is for a log whose checksums are right and whose operations are not.
func FuzzReplay(f *testing.F) {
	disk, _ := loadReleased(f, "testdata/released/1.zip")
	var all []byte
	_, err := store.Inspect(disk, func(ops []byte) error { all = append(all, ops...); return nil })
	require.NoError(f, err)
	require.NoError(f, state.New().Replay(all))
	f.Add(all)
	f.Fuzz(func(_ *testing.T, ops []byte) { _ = state.New().Replay(ops) })
}

func FuzzRestore(f *testing.F) {
	small := everyObject(f)
	small.Client(et.Admin).Put("R", "one", "two")
	attachSender(f, small)
	require.NoError(f, small.Log().Flush())
	f.Add(written(f, small.Copy()))
	f.Fuzz(func(t *testing.T, data []byte) {
		disk := memfs.New(et.DiskSize)
		if _, err := engine.Restore(disk, offline, bytes.NewReader(data)); err == nil {
			et.Open(t, disk, 1)
		}
	})
}

// FuzzDamage overwrites part of a store. It is then whole, or found to be damaged, and can be salvaged.
func FuzzDamage(f *testing.F) {
	sound, files := loadReleased(f, "testdata/released/1.zip")
	names := sound.Names()
	for file := range names {
		f.Add(uint8(file), uint16(file*50), []byte{0xff, 0, 1})
	}
	label := et.Open(f, sound.AfterKill(), 1).Log().Label()
	f.Fuzz(func(t *testing.T, file uint8, offset uint16, rubbish []byte) {
		disk, losses := sound.AfterKill(), 0
		disk.Damage(names[int(file)%len(names)], func(data []byte) []byte { copy(data[int(offset)%len(data):], rubbish); return data })
		if _, err := engine.Verify(disk, offline, func(admin.Loss) { losses++ }); err == nil && losses == 0 {
			require.Equal(t, string(files["account"]), account(t, et.Open(t, disk.AfterKill(), 1)))
		}
		salvaged, err := engine.Salvage(disk, home.StoreRecord{Label: label}, offline, func(admin.Loss) {})
		require.NoError(t, err)
		restored(t, salvaged)
	})
}
