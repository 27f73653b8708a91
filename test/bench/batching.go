package main

import (
	"bufio"
	"net"
	"runtime"
	"sync"
	"time"
)

// A batchingConn is for a client that writes each frame singly and reads in
// the background, which a pipelinedConn would stall. Frames gather while the
// client has other work to do, and then leave in one write.
type batchingConn struct {
	net.Conn
	reader  *bufio.Reader
	stopped chan struct{}

	mu      sync.Mutex
	changed sync.Cond
	pending []byte
	err     error // ends the writing, once pending has gone
}

func newBatchingConn(conn net.Conn) *batchingConn {
	c := &batchingConn{Conn: conn, reader: bufio.NewReaderSize(conn, socketBuffer), stopped: make(chan struct{})}
	c.changed.L = &c.mu
	go c.writeBatches()
	return c
}

func (c *batchingConn) Read(p []byte) (int, error) { return c.reader.Read(p) }

// Write never waits. The protocol's flow control bounds what is pending.
func (c *batchingConn) Write(p []byte) (int, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.err != nil {
		return 0, c.err
	}
	c.pending = append(c.pending, p...)
	c.changed.Signal()
	return len(p), nil
}

// Close sends what is pending first.
func (c *batchingConn) Close() error {
	c.fail(net.ErrClosed)
	_ = c.SetWriteDeadline(time.Now().Add(patience)) // it fails only if the socket is closed already
	<-c.stopped
	return c.Conn.Close()
}

func (c *batchingConn) fail(err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.err = err
	c.changed.Signal()
}

func (c *batchingConn) writeBatches() {
	defer close(c.stopped)
	var batch []byte
	for {
		batch = c.nextBatch(batch[:0])
		if len(batch) == 0 {
			return
		}
		_, err := c.Conn.Write(batch)
		if err != nil {
			c.fail(err)
			return
		}
	}
}

// nextBatch trades a spare buffer for what is pending, which is nothing only at the end.
func (c *batchingConn) nextBatch(spare []byte) []byte {
	c.mu.Lock()
	defer c.mu.Unlock()
	for len(c.pending) == 0 && c.err == nil {
		c.changed.Wait()
	}
	for seen := 0; seen < len(c.pending) && len(c.pending) < socketBuffer; {
		seen = len(c.pending)
		c.mu.Unlock()
		runtime.Gosched()
		c.mu.Lock()
	}
	batch := c.pending
	c.pending = spare
	return batch
}
