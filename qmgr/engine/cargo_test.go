package engine_test

import (
	"bytes"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/bargemq/barge/ipc/wire"
	et "github.com/bargemq/barge/qmgr/engine/enginetest"
)

func TestCargoIsFreedHoweverItEndsAndCopiedForwardWhileItLasts(t *testing.T) {
	m := et.NewOn(t, 16<<20, "QM", 1, "Q", "OLD")
	kept := []byte("one that stays")
	content := bytes.Repeat([]byte("x"), 2<<20)
	for range 10 { // each way adds up to more than the disk
		keeper := m.Client(et.Admin)
		require.NoError(t, keeper.Ask(keeper.Attach(et.Put("OLD", ""), kept)))
		for _, end := range []func(c *et.Conn, put *wire.Put){
			func(c *et.Conn, put *wire.Put) { require.NoError(t, c.Ask(put)); c.Take("Q", 0) },
			func(c *et.Conn, put *wire.Put) { put.Tx = 1; require.NoError(t, c.Ask(put)); c.Hangup() },
			func(c *et.Conn, put *wire.Put) { put.Address = "NONE"; require.Error(t, c.Ask(put)) },
			func(c *et.Conn, put *wire.Put) {
				require.NoError(t, c.Ask(&wire.Close{Request: 1, Stream: put.Message.Cargo}))
			},
			func(c *et.Conn, _ *wire.Put) { c.Hangup() },
			func(c *et.Conn, put *wire.Put) { put.Persistence = wire.NonPersistent; require.NoError(t, c.Ask(put)) },
		} {
			c := m.Client(et.Admin)
			put := c.Attach(et.Put("Q", ""), content)
			require.Zero(t, c.Pending(), "the upload was refused")
			end(c, put)
			m.Tidy()
		}
		require.NoError(t, m.Log().Flush())
		m.PowerCut()
		m.Tidy()
	}
	files, err := m.Disk.List()
	require.NoError(t, err)
	require.NotContains(t, files, "000000000000.log")
	require.Equal(t, kept, m.Cargo(m.Browse("OLD")[0]))
}

func TestCargoThatDoesNotFitOrMatchIsRefused(t *testing.T) {
	m := et.New(t, "QM", 1, "Q")
	c := m.Client(et.Admin)
	put := c.Attach(et.Put("Q", ""), make([]byte, 2*et.DiskSize))
	refusal := c.Next().(*wire.Done)
	require.Equal(t, wire.NoSpace, refusal.Reason)
	require.Contains(t, refusal.Text, "the message takes at least 964 KiB", "the rest of it has yet to come")
	require.Equal(t, wire.NoSpace, wire.ReasonOf(c.Ask(put)))
	m.Tidy()

	for name, spoil := range map[string]func(*wire.Message){
		"size":       func(m *wire.Message) { m.Attachments[0].Size++ },
		"no upload":  func(m *wire.Message) { m.Cargo += 100 },
		"parent":     func(m *wire.Message) { m.Attachments[0].Name = ".." },
		"path":       func(m *wire.Message) { m.Attachments[0].Name = "../file" },
		"escape":     func(m *wire.Message) { m.Attachments[0].Name = "\x1b[2J" },
		"same twice": func(m *wire.Message) { m.Attachments = append(m.Attachments, wire.Attachment{Name: "file"}) },
	} {
		put := c.Attach(et.Put("Q", ""), []byte("content"))
		spoil(&put.Message)
		require.Equal(t, wire.BadMessage, wire.ReasonOf(c.Ask(put)), name)
	}
	require.Zero(t, m.Depth("Q"))
}
