package engine_test

import (
	"archive/zip"
	"bytes"
	"cmp"
	"errors"
	"flag"
	"fmt"
	"hash/crc32"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/bargemq/barge/config"
	"github.com/bargemq/barge/ipc/codec"
	"github.com/bargemq/barge/ipc/sysv"
	"github.com/bargemq/barge/ipc/wire"
	"github.com/bargemq/barge/qmgr/engine"
	et "github.com/bargemq/barge/qmgr/engine/enginetest"
	"github.com/bargemq/barge/qmgr/internal/state"
	"github.com/bargemq/barge/qmgr/store/memfs"
)

// Each file in testdata/released holds a data directory as some version wrote it, that version's
// Copy of it, and an account of what is in both. None is ever changed or removed.
var record = flag.String("record", "", "the name of a new file for testdata/released, to be written by this version")

func TestEveryReleasedStoreOpensWhole(t *testing.T) {
	t.Parallel()
	if *record != "" {
		recordStore(t, "testdata/released/"+*record+".zip")
	}
	paths, err := filepath.Glob("testdata/released/*.zip")
	require.NoError(t, err)
	complete := false
	for _, path := range paths {
		disk, files := loadReleased(t, path)
		lacking, err := state.KindsLacking(disk)
		require.NoError(t, err)
		complete = complete || len(lacking) == 0
		m := et.Open(t, disk, 1)
		require.Equal(t, string(files["account"]), account(t, m), path)
		m.PowerCut()
		require.Equal(t, string(files["account"]), account(t, m), path)
		require.Equal(t, cmp.Or(string(files["kept"]), "0"), keptSent(m), path)
		if len(m.Catalog().Subscriptions) > 0 {
			requireLabelsKept(t, m)
		}

		restored := memfs.New(8 * et.DiskSize)
		_, err = engine.Restore(restored, offline, bytes.NewReader(files["copy"]))
		require.NoError(t, err)
		require.Equal(t, string(files["account"]), account(t, et.Open(t, restored, 1)), path)
	}
	require.True(t, complete, "no file has every kind of operation: add the new kind to everyKind, and run this with -record NAME")
}

// keptSent is apart from the account, since a backup leaves those messages out.
func keptSent(m *et.Manager) string { return fmt.Sprint(m.Parts().State.Archived.Messages) }

func loadReleased(t testing.TB, path string) (*memfs.FS, map[string][]byte) {
	archive, err := zip.OpenReader(path)
	require.NoError(t, err)
	defer func() { require.NoError(t, archive.Close()) }()
	disk, files := memfs.New(8*et.DiskSize), map[string][]byte{}
	for _, entry := range archive.File {
		files[entry.Name], err = fs.ReadFile(archive, entry.Name)
		require.NoError(t, err)
		if name, isData := strings.CutPrefix(entry.Name, "data/"); isData {
			_, err := disk.Create(name, 1)
			require.NoError(t, err)
			disk.Damage(name, func([]byte) []byte { return files[entry.Name] })
		}
	}
	require.NoError(t, disk.SyncDir())
	return disk, files
}

// account names its fields, so that a new one does not change it.
func account(t *testing.T, m *et.Manager) string {
	var text strings.Builder
	say := func(format string, args ...any) { fmt.Fprintf(&text, format+"\n", args...) }
	c := m.Catalog()
	say("manager %s, store %x", c.Manager.Name, m.Log().ID())
	for _, q := range m.Queues() {
		say("queue %s %s: %d of %d, %d held", q.Name, q.Type, q.Depth, q.MaxDepth, q.Held)
		if q.Type != config.Local {
			continue
		}
		for _, x := range m.Browse(q.Name) {
			say("  %x %.12q %08x type %d priority %d correl %q reply %q %v at %d by %s@%s to %q hops %d dead %d expiry %d backouts %d cargo %08x",
				x.ID, x.Body, crc32.ChecksumIEEE(x.Body), x.Type, x.Priority, x.CorrelID, x.ReplyTo, x.Properties, x.PutTime, x.User, x.Origin,
				x.Destination, x.Hops, x.DeadReason, x.Expiry, x.Backouts, crc32.ChecksumIEEE(m.Cargo(x)))
			if x.HasLaterFields() {
				say("    header %x due %d reports %d", x.Header, x.Due, x.Reports)
			}
		}
	}
	for _, def := range c.Subscriptions.Sorted() {
		say("subscription %s to %s, feeding %q", def.Name, def.Topic, def.To)
		if def.To == "" {
			say("  holds %q", et.Bodies(m.Browse("subscription="+def.Name)))
		}
	}
	for _, retained := range m.Parts().Queues.Retained("#") {
		say("retained on %s", retained.Topic)
	}
	for _, channel := range m.Channels() {
		say("channel %s %s with %s: %d in doubt", channel.Name, channel.Type, channel.Partner, channel.InDoubt)
	}
	say("listeners %v, users %v, groups %v, grants %q", slices.Sorted(maps.Keys(c.Listeners)), slices.Sorted(maps.Keys(c.Users)),
		slices.Sorted(maps.Keys(c.Groups)), slices.Sorted(maps.Keys(c.Grants)))
	if keys := m.Health().Keys; keys > 0 {
		say("%d keys", keys)
	}
	if memo := m.Parts().State.Memo(state.MemoRecord.Of("SHOP")); memo != nil {
		say("memo %s", memo)
	}
	_, opened := attachReceiver(t, m)
	say("received up to %d of %d, and %d partials", opened.Last.Number, opened.Last.Connection, len(opened.Partials))
	kernel := m.Bind("K", nil)
	say("forwarded %d", kernel.Forwarded())
	for _, secret := range m.Browse("SECRET") {
		client := m.Client(et.Admin)
		require.NoError(t, client.Do(&wire.Recall{Request: 1, Ticket: wire.Ticket{Secret: [16]byte(secret.Body)}}))
		say("a producer did %v", client.Next().(*wire.Recalled).History.Runs)
	}
	return text.String()
}

var partnerStore = wire.StoreID{7}

func attachReceiver(t testing.TB, m *et.Manager) (*et.Conn, *wire.Opened) {
	in := m.Channel("IN")
	require.NoError(t, in.Do(&wire.Attach{Partner: "FAR", Store: partnerStore}))
	opened := in.Next().(*wire.Opened)
	require.NoError(t, in.Do(&wire.Resumed{}))
	return in, opened
}

func attachSender(t testing.TB, m *et.Manager) *et.Conn {
	out := m.Channel("OUT")
	require.NoError(t, out.Do(&wire.Attach{Partner: "FAR"}))
	require.NoError(t, out.Do(&wire.Opened{Store: partnerStore}))
	return out
}

func everyObject(t testing.TB) *et.Manager {
	m := et.New(t, "HERE", 1, "Q", "OLD", "CHURN", "SECRET")
	m.Disk.SetCapacity(8 * et.DiskSize)
	file, err := config.Parse([]config.Text{{Path: "f", Format: config.TOML, Content: `
queue = [
  {name = "K", type = "kernel", key = 1, forward = "Q"}, {name = "A", type = "alias", target = "Q"},
  {name = "R", type = "remote", remote_queue = "Q", remote_manager = "FAR"}, {name = "M", type = "model", max_depth = 5},
]
channel = [
  {name = "OUT", type = "sender", partner = "FAR", address = "far.example:1414"},
  {name = "IN", type = "receiver", partner = "FAR", allow = ["127.0.0.1"], user = "far"},
]
listener = [{name = "MAIN"}]
user = [{name = "far"}]
group = [{name = "partners", members = ["far"]}]
grant = [{who = "partners", queue = "Q", privileges = ["deliver"]}]`}})
	require.NoError(t, err)
	m.Change(func(c *config.Catalog) { file.CarryOut(c, nil) })
	return m
}

// everyKind leaves every kind of operation in the last checkpoint or after it.
func everyKind(t *testing.T) *et.Manager {
	m := everyObject(t)
	c := m.Client(et.Admin)
	ticket, err := c.Ticket()
	require.NoError(t, err)
	c.Put("SECRET", string(ticket.Secret[:]))
	for n := range 150 {
		if n%40 == 0 {
			c.Put("OLD", "copied forward")
		}
		c.Put("CHURN", strings.Repeat("x", 1000))
		c.Take("CHURN", 0)
	}
	c.Put("CHURN", "purged")
	m.Tidy()
	_, err = m.Redefine(m.Catalog().Clone(), []string{"CHURN"}, false)
	require.NoError(t, err)

	for number := range uint64(2) {
		put := et.Put("Q", "with every field")
		put.Number, put.Lifetime, put.Message.Type, put.Message.Priority = number+1, time.Hour, 1<<40, 7
		put.Message.CorrelID, put.Message.ReplyTo, put.Message.Properties = []byte("correl"), "A", []wire.Property{{Name: "colour", Value: "red"}}
		require.NoError(t, c.Ask(c.Attach(put, bytes.Repeat([]byte("cargo"), 14_000*int(number)+1))))
	}
	held := c.Hold("Q", 1)[0]
	require.NoError(t, c.Do(&wire.Settle{Stream: held.Stream, Tag: held.Tag, Backout: true}))
	require.NoError(t, c.Ask(putType(9, "selected")))
	require.Len(t, getType(t, c, 9, true), 1)
	request := et.Put("R", "invites a reply")
	request.Message.ReplyTo = mustOpen(t, c, wire.OpenQueue{Queue: "R", Access: wire.ToFetch, ForReplies: true}).Queue
	require.NoError(t, c.Ask(request))
	c.Take("FAR", 0)
	m.SetClock(time.Minute)
	m.WatchClock()
	c.Put("CHURN", "taken")
	c.Take("CHURN", 0)
	kernel := m.Bind("K", nil)
	_, err = kernel.Forward(5, []sysv.Message{sysv.NewMessage(3, []byte("from the kernel"))})
	require.NoError(t, err)

	out := attachSender(t, m)
	c.Put("R", "confirmed")
	var batch *wire.Batch
	for batch == nil {
		batch, _ = out.Next().(*wire.Batch)
	}
	c.Put("R", "in doubt")
	require.NoError(t, out.Do(&wire.Confirm{Last: batch.First, Taken: wire.Cost(batch.Messages[0])}))
	out.Hangup()
	c.Put("R", "waiting")

	in, _ := attachReceiver(t, m)
	arriving := &wire.Batch{First: wire.Position{Number: 1, Connection: 9}}
	for _, destination := range []string{"Q@HERE", "OLD@HERE"} { // the second is forbidden
		message := wire.Message{Body: []byte("from afar"), Type: 1, Persistent: true, Destination: destination}
		arriving.Messages = append(arriving.Messages, new(codec.Codec).Append(nil, &message))
	}
	require.NoError(t, errors.Join(in.Do(arriving), in.Do(&wire.Part{Cargo: 1, Data: make([]byte, wire.ChunkSize)}), m.Log().Flush()))
	addEstateKinds(t, m)
	addTopicKinds(t, m)
	addLaterKinds(t, m)
	return m
}

// addEstateKinds adds a memo, and messages that are kept, dropped and sent again. It also forgets a channel.
func addEstateKinds(t *testing.T, m *et.Manager) {
	file, err := config.Parse([]config.Text{{Path: "f", Format: config.TOML, Content: `channel = [
  {name = "KEEPS", type = "sender", partner = "SHOP", address = "shop.example:1414", keep_sent = "8000h"},
  {name = "GOES", type = "sender", partner = "GONE", address = "gone.example:1414"},
]`}})
	require.NoError(t, err)
	m.Change(func(c *config.Catalog) {
		alone := config.NewCatalog()
		file.CarryOut(alone, nil)
		for _, def := range alone.Channels {
			c.Put(def)
		}
	})
	open := func(channel, partner string, opened wire.Opened) *et.Conn {
		out := m.Channel(channel)
		opened.Store = partnerStore
		opened.Offer.Features = wire.Recoveries
		require.NoError(t, errors.Join(out.Do(&wire.Attach{Partner: partner}), out.Do(&opened)))
		return out
	}
	open("GOES", "GONE", wire.Opened{}).Hangup()
	gone := m.Catalog().Channels["GOES"]
	m.Change(func(c *config.Catalog) { c.Remove(gone) })
	parts := m.Parts()
	parts.Channels.Forget(gone)

	out := open("KEEPS", "SHOP", wire.Opened{})
	var taken uint64
	var confirmed []wire.Position
	for _, body := range []string{"dropped", "kept", "sent again"} {
		m.Client(et.Admin).Put("Q@SHOP", body)
		var batch *wire.Batch
		for batch == nil {
			batch, _ = out.Next().(*wire.Batch)
		}
		taken += wire.Cost(batch.Messages[0])
		confirmed = append(confirmed, batch.First)
		require.NoError(t, out.Do(&wire.Confirm{Last: batch.First, Taken: taken}))
	}
	out.Hangup()
	parts.State.TrimArchive(parts.State.Archives()[0], 1)
	parts.State.SetMemo(state.MemoRecord.Of("SHOP"), []byte(`{"talks":true}`))
	parts.Queues.Commit()
	open("KEEPS", "SHOP", wire.Opened{Last: confirmed[1], Recovery: wire.Recovery{Replay: true}}).Hangup()
}

// addTopicKinds adds a fan-out with a label, subscriptions, and a retained message.
func addTopicKinds(t *testing.T, m *et.Manager) {
	m.Change(func(c *config.Catalog) {
		c.Put(config.Subscription{Name: "FEEDS", Topic: "news/#", To: "NEWS@*", Source: config.FromCommand})
	})
	c := m.Client(et.Admin)
	mustOpen(t, c, wire.OpenQueue{Queue: "topic=news/+", As: "HOLDS", Durable: true, Access: wire.ToFetch})
	require.NoError(t, c.Ask(superseding("Q@*", "to all", "key")))
	require.NoError(t, c.Ask(retaining("news/today", "retained")))
}

// requireLabelsKept wants this version to give a message the label that the recorded one has.
func requireLabelsKept(t *testing.T, m *et.Manager) {
	c, before := m.Client(et.Admin), m.Depth("FAR")
	require.NoError(t, c.Ask(superseding("Q@*", "later", "key")))
	require.Equal(t, before, m.Depth("FAR"))
	require.NoError(t, c.Ask(retaining("news/today", "later")))
	require.EqualValues(t, 1, m.Health().Topics.Retained)
}

// addLaterKinds adds a header, a key, delays and a copy, and then stops in order with a message to keep.
func addLaterKinds(t *testing.T, m *et.Manager) {
	m.Alter("AUDIT", func(*config.Queue) {})
	m.Alter("LATER", func(q *config.Queue) {
		q.CopyTo = "AUDIT"
		q.KeepNonPersistent = true
	})
	c := m.Client(et.Admin)
	for _, delay := range []time.Duration{time.Second, 1000 * time.Hour} {
		put := et.Put("LATER", "delayed")
		put.Key = delay.String()
		put.Delay = delay
		put.Message.Properties = []wire.Property{{Name: "n", Value: "5"}}
		put.Message.Header = (&wire.Header{Types: []wire.ValueType{wire.Int32Value}, CCSID: 819}).Encode()
		require.NoError(t, c.Ask(put))
	}
	m.Now = m.Now.Add(2 * time.Second)
	m.Dispatch()
	kept := et.Put("LATER", "not persistent")
	kept.Persistence = wire.NonPersistent
	require.NoError(t, c.Ask(kept))
	m.Finish()
	require.NoError(t, m.Log().Flush())
	m.Kill()
}

func recordStore(t *testing.T, path string) {
	m := everyKind(t)
	m.Kill()
	require.NoError(t, m.Log().Close())
	lacking, err := state.KindsLacking(m.Disk)
	require.NoError(t, err)
	require.Empty(t, lacking)
	opened := et.Open(t, m.Disk.AfterKill(), 1)
	files := map[string][]byte{"copy": written(t, opened.Copy()), "account": []byte(account(t, opened))}
	files["kept"] = []byte(keptSent(opened))
	for _, name := range m.Disk.Names() {
		m.Disk.Damage(name, func(data []byte) []byte { files["data/"+name] = data; return data })
	}
	f, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o644)
	require.NoError(t, err)
	archive := zip.NewWriter(f)
	for _, name := range slices.Sorted(maps.Keys(files)) {
		w, err := archive.Create(name)
		require.NoError(t, err)
		_, err = w.Write(files[name])
		require.NoError(t, err)
	}
	require.NoError(t, errors.Join(archive.Close(), f.Close()))
}
