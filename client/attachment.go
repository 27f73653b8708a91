package client

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"hash"
	"io"
	"os"
	"path/filepath"
	"slices"

	"github.com/bargemq/barge/ipc/codec"
	"github.com/bargemq/barge/ipc/wire"
)

// An Attachment is a file that travels with a message, and does not count
// against its length.
type Attachment struct {
	Name string // a file's name, with no directory
	// Open returns the content. A put calls it again if the connection breaks.
	//
	// On a message that was received, Open works until the message has been
	// acknowledged or committed. Its reader ends with [ErrCorrupt], not io.EOF,
	// if the content is not what was put.
	Open func(ctx context.Context) (io.ReadCloser, error)

	// Size, if it is set for a put, has the manager refuse the message, or keep room for it,
	// before any of it is sent. It need not be exact. Barge sets it on a message that was received.
	Size   int64
	SHA256 [32]byte // set by Barge
}

// AttachFile returns the file at path as an attachment.
func AttachFile(path string) Attachment {
	a := Attachment{Name: filepath.Base(path), Open: func(context.Context) (io.ReadCloser, error) { return os.Open(path) }}
	if info, err := os.Stat(path); err == nil && info.Mode().IsRegular() { // or else Open will say
		a.Size = info.Size()
	}
	return a
}

// An uploader cuts what is written to it into chunks, and sends them.
type uploader struct {
	ctx   context.Context
	call  *call
	frame wire.Upload
	size  int64
	// declared is how much the manager has kept room for, or -1 if it has not been asked.
	declared int64
}

// upload sends m's cargo, and has put describe it.
func (l *link) upload(ctx context.Context, put *wire.Put, m *Message) error {
	u := &uploader{ctx: ctx, call: l.open(), declared: -1}
	defer u.call.forget()
	u.frame = wire.Upload{Request: u.call.request, Address: put.Address, Length: put.Message.Length(), Wait: put.Wait}
	err := u.declare(put, m)
	if err == nil {
		err = u.sendBody(put, m)
	}
	for i := 0; i < len(m.Attachments) && err == nil; i++ {
		err = u.attach(m.Attachments[i], &put.Message.Attachments[i])
	}
	if err == nil && len(u.frame.Data) > 0 {
		err = u.flush()
	}
	if err != nil {
		u.call.abandon()
		return err
	}
	if put.Message.Cargo = 0; u.size > 0 {
		put.Message.Cargo = u.call.request
	} else if u.declared >= 0 {
		u.call.abandon()
	}
	return nil
}

func (u *uploader) attach(a Attachment, sent *wire.Attachment) error {
	content, err := a.Open(u.ctx)
	if err == nil {
		defer func() { _ = content.Close() }()
		sum := sha256.New()
		sent.Size, err = io.Copy(io.MultiWriter(u, sum), content)
		sum.Sum(sent.SHA256[:0])
	}
	if err == nil || u.call.link.cutOff(err) || u.call.refused() != nil {
		return err
	}
	return fmt.Errorf("cannot attach %s: %w", a.Name, err)
}

func (u *uploader) Write(data []byte) (n int, err error) {
	for n < len(data) && err == nil {
		part := data[n:min(len(data), n+wire.ChunkSize-len(u.frame.Data))]
		n += len(part)
		if len(part) == wire.ChunkSize { // which needs no copy
			empty := u.frame.Data
			u.frame.Data = part
			err = u.flush()
			u.frame.Data = empty
			continue
		}
		u.frame.Data = append(u.frame.Data, part...)
		if len(u.frame.Data) == wire.ChunkSize {
			err = u.flush()
		}
	}
	return n, err
}

func (u *uploader) flush() error {
	if err := cmp.Or(u.call.refused(), u.call.link.awaitRoom(u.ctx)); err != nil {
		return err
	}
	u.call.link.writer.Send(&u.frame)
	u.size, u.frame.Data = u.size+int64(len(u.frame.Data)), u.frame.Data[:0]
	if u.declared >= 0 && u.frame.Wait > 0 && u.size > u.declared && u.size%maxWaiting == 0 {
		return u.ask(&wire.Declare{Request: u.call.request})
	}
	return nil
}

// maxWaiting is how much of a pipeline, or of cargo that was not declared, may be on its way
// to wait for room. The manager sets more than that aside, so the connection's other calls go on.
const maxWaiting = 1 << 20

// declare says what is coming, if the manager can hear that. Only a put that may wait needs the answer first.
func (u *uploader) declare(put *wire.Put, m *Message) error {
	if u.call.link.welcome.Features&wire.Declarations == 0 {
		return nil
	}
	outline := put.Message
	if m.source != nil {
		outline.LongBody = m.source.length
	}
	f := outline.Declaration(len(new(codec.Codec).Append(nil, &outline)))
	f.Request, f.Address, f.Wait, f.Cargo = u.call.request, put.Address, put.Wait, 0
	f.CargoSize = int64(outline.LongBody)
	for _, a := range m.Attachments {
		f.CargoSize += min(max(a.Size, 0), wire.MaxCargo+1)
	}
	u.declared = f.CargoSize
	if put.Wait > 0 {
		return u.ask(&f)
	}
	u.call.link.writer.Queue(&f)
	return nil
}

func (u *uploader) ask(f *wire.Declare) error {
	u.call.link.send(f)
	_, err := frameIn[*wire.Room](u.call.next(u.ctx))
	return err
}

// unload completes a message that has come: it reads a long body, and makes the attachments readable.
func (c *Conn) unload(ctx context.Context, l *link, m *Message) error {
	at := int64(0)
	if m.Length > len(m.Body) {
		if err := l.downloadBody(ctx, m); err != nil {
			return err
		}
		at = int64(m.Length)
	}
	for i, a := range m.Attachments {
		from, cargo := at, m.cargo
		m.Attachments[i].Open = func(ctx context.Context) (io.ReadCloser, error) {
			return &checked{conn: c, want: a, sum: sha256.New(), download: download{ctx: ctx, cargo: cargo, at: from, end: from + a.Size}}, nil
		}
		at += a.Size
	}
	return nil
}

// downloadBody goes on from where an earlier call's context or link ended.
func (l *link) downloadBody(ctx context.Context, m *Message) (err error) {
	if m.loading == nil || m.loading.call.link != l {
		m.loading = &download{cargo: m.cargo, call: l.open(), at: int64(len(m.Body)), end: int64(m.Length)}
	}
	d := m.loading
	d.ctx, m.Body = ctx, slices.Grow(m.Body, min(m.Length, wire.MaxBody)-len(m.Body))
	for ; d.at < d.end; m.Body = append(m.Body, d.unread...) {
		if err := d.fetch(); err != nil {
			return err
		}
	}
	m.stopLoading()
	return nil
}

func (m *Message) stopLoading() {
	if m.loading != nil {
		m.loading.call.forget()
		m.loading = nil
	}
}

// chunksAhead fills a link of 100 Mbit/s with a round trip of 160 ms.
const chunksAhead = 32

// A download reads a stretch of cargo over one link.
type download struct {
	ctx     context.Context
	call    *call
	cargo   uint64
	at, end int64 // at is where unread ends
	asked   int64 // chunks on their way
	unread  []byte
}

func (d *download) Read(p []byte) (int, error) {
	if len(d.unread) == 0 {
		if d.at >= d.end {
			return 0, io.EOF
		}
		if err := d.fetch(); err != nil {
			return 0, err
		}
	}
	n := copy(p, d.unread)
	d.unread = d.unread[n:]
	return n, nil
}

func (d *download) fetch() error {
	index, last := d.at/wire.ChunkSize, (d.end-1)/wire.ChunkSize
	for ; d.asked < chunksAhead && index+d.asked <= last; d.asked++ {
		d.call.link.writer.Send(&wire.Download{Request: d.call.request, Cargo: d.cargo, Index: uint64(index + d.asked)})
	}
	chunk, err := frameIn[*wire.Chunk](d.call.next(d.ctx))
	if err != nil {
		return cmp.Or(d.call.refused(), err)
	}
	from, to := d.at%wire.ChunkSize, min(wire.ChunkSize, d.end-index*wire.ChunkSize)
	if int64(len(chunk.Data)) < to {
		return ErrCorrupt
	}
	d.unread, d.at, d.asked = chunk.Data[from:to], d.at+to-from, d.asked-1
	return nil
}

// A checked download goes on from one link to the next, and is compared with its checksum.
type checked struct {
	download
	conn *Conn
	want Attachment
	sum  hash.Hash
}

func (c *checked) Read(p []byte) (n int, err error) {
	if err := context.Cause(c.ctx); err != nil {
		return 0, err
	}
	err = c.conn.retry(c.ctx, func(l *link) (err error) {
		if c.call == nil || c.call.link != l {
			c.call, c.asked = l.open(), 0
		}
		n, err = c.download.Read(p)
		return err
	})
	if c.sum.Write(p[:n]); errors.Is(err, io.EOF) && !bytes.Equal(c.sum.Sum(nil), c.want.SHA256[:]) {
		err = &Error{Reason: ErrCorrupt.Reason, Text: fmt.Sprintf("attachment %s does not match its checksum: have it sent again", c.want.Name)}
	}
	return n, err
}

func (c *checked) Close() error {
	if c.call != nil {
		c.call.forget()
	}
	return nil
}
