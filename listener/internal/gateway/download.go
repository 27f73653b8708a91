package gateway

import (
	"context"
	"io"
	"net"

	"github.com/bargemq/barge/ipc/wire"
	"github.com/bargemq/barge/listener/caller"
)

// chunksAhead bounds how much of a long body is on its way from qmgr.
const chunksAhead = 4

// A Download reads a body that is cargo, and keeps little of it at a time.
type Download struct {
	qmgr    net.Conn
	unwatch func() bool
	cargo   uint64
	chunks  uint64
}

// Download starts on the long body of a message that is being delivered.
//
// That takes a second connection, as other frames on the first would have to be
// kept meanwhile. It needs no rights: to know a cargo's id is enough.
func (s *Session) Download(m *wire.Message) (*Download, error) {
	life := s.gateway.Life
	ctx, cancel := context.WithTimeout(life, wire.GreetingTimeout)
	defer cancel()
	qmgr, _, err := s.gateway.Child.ConnectToQmgr(ctx)
	if err != nil {
		return nil, caller.Unreachable("the manager", err)
	}
	return &Download{
		qmgr:    qmgr,
		unwatch: context.AfterFunc(life, func() { _ = qmgr.Close() }),
		cargo:   m.Cargo,
		chunks:  uint64(m.LongBody+wire.ChunkSize-1) / wire.ChunkSize,
	}, nil
}

// CopyTo writes the whole body.
func (d *Download) CopyTo(w io.Writer) error {
	reader := wire.NewLeanReader(d.qmgr)
	asked := uint64(0)
	for index := range d.chunks {
		for ; asked < min(d.chunks, index+chunksAhead); asked++ {
			request := wire.Append(nil, &wire.Download{Request: 1, Cargo: d.cargo, Index: asked})
			if _, err := d.qmgr.Write(request); err != nil {
				return err
			}
		}
		f, err := reader.Next()
		if err != nil {
			return err
		}
		chunk, isChunk := f.(*wire.Chunk)
		if !isChunk {
			return wire.Unexpected(f)
		}
		if _, err := w.Write(chunk.Data); err != nil {
			return err
		}
	}
	return nil
}

// Close ends the download's connection.
func (d *Download) Close() {
	d.unwatch()
	_ = d.qmgr.Close()
}
