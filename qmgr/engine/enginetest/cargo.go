package enginetest

import (
	"slices"

	"github.com/stretchr/testify/require"

	"github.com/bargemq/barge/ipc/wire"
)

// Attach uploads content as the attachment of a put that is yet to be made.
func (c *Conn) Attach(put *wire.Put, content []byte) *wire.Put {
	c.t.Helper()
	put.Message.Cargo, put.Message.Attachments = c.Request(), []wire.Attachment{{Name: "file", Size: int64(len(content))}}
	for chunk := range slices.Chunk(content, wire.ChunkSize) {
		require.NoError(c.t, c.Do(&wire.Upload{Request: put.Message.Cargo, Address: put.Address, Data: chunk}))
	}
	return put
}

// Cargo returns the cargo of a message that is still on its queue.
func (m *Manager) Cargo(message Message) (content []byte) {
	m.t.Helper()
	c := m.Client(Admin)
	defer c.Hangup()
	for index := uint64(0); int64(len(content)) < message.CargoSize(); index++ {
		require.NoError(m.t, c.Do(&wire.Download{Request: 1, Cargo: message.Cargo, Index: index}))
		chunk, ok := c.Next().(*wire.Chunk)
		require.True(m.t, ok, "chunk %d is missing", index)
		content = append(content, chunk.Data...)
	}
	return content
}

// Open opens a handle, and returns it or the refusal.
func (c *Conn) Open(f wire.OpenQueue) (wire.Handle, error) {
	c.t.Helper()
	f.Request = c.Request()
	require.NoError(c.t, c.Do(&f))
	answer := c.Next()
	if done, refused := answer.(*wire.Done); refused {
		return wire.Handle{}, done.Err()
	}
	return *answer.(*wire.Handle), nil
}

// CloseHandle returns the refusal, if there is one.
func (c *Conn) CloseHandle(h wire.Handle, disposal wire.Disposal) error {
	c.t.Helper()
	return c.Ask(&wire.Close{Request: c.Request(), Stream: h.Request, Disposal: disposal})
}
