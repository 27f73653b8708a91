package main

import (
	"context"
	"fmt"

	"github.com/gomodule/redigo/redis"
)

// valkeyList is the fastest use of Valkey found that still has competing
// consumers and acknowledgements: one RPUSH for many puts, LMOVE to a list of
// the consumer's own, and DEL of that list as the acknowledgement.
type valkeyList struct{ valkeyServer }

// Declare only checks that the server is up: the first push makes the list.
func (v *valkeyList) Declare(string) error {
	_, err := v.do("PING")
	return err
}

// Depth leaves out what consumers have moved to their own lists.
func (v *valkeyList) Depth(queue string) (int, error) { return redis.Int(v.do("LLEN", queue)) }

// Consume asks for twice as many as it last received, up to the window.
func (v *valkeyList) Consume(ctx context.Context, queue string, got func([]byte)) error {
	conn, err := v.dial()
	if err != nil {
		return err
	}
	defer func() { _ = conn.Close() }()
	held := fmt.Sprintf("%p", conn) // a name that no other consumer has
	for received := 0; ctx.Err() == nil; {
		// A Send that fails breaks the connection, which Do then reports.
		if received == 0 {
			_ = conn.Send("BLMOVE", queue, held, "LEFT", "RIGHT", 0.1)
		} else {
			_ = conn.Send("DEL", held)
		}
		for range min(2*received, window) {
			_ = conn.Send("LMOVE", queue, held, "LEFT", "RIGHT")
		}
		replies, err := redis.Values(conn.Do(""))
		if err != nil {
			return err
		}
		received = 0
		for _, reply := range replies {
			if body, ok := reply.([]byte); ok {
				got(body)
				received++
			}
		}
	}
	_, err = conn.Do("DEL", held)
	return err
}

func (v *valkeyList) Producer(queue string) (Producer, error) {
	conn, err := v.dial()
	if err != nil {
		return nil, err
	}
	return &listProducer{conn: conn, queue: queue}, nil
}

type listProducer struct {
	conn      redis.Conn
	queue     string
	unsent    redis.Args
	batches   []int // sizes of the pushes awaiting a reply
	confirmed int   // by the server, and not yet reported by Confirm
}

func (p *listProducer) Send(body []byte) error {
	if p.unsent = append(p.unsent, body); len(p.unsent) == window {
		return p.push()
	}
	return nil
}

func (p *listProducer) push() error {
	if err := p.conn.Send("RPUSH", append(redis.Args{p.queue}, p.unsent...)...); err != nil {
		return err
	}
	p.batches, p.unsent = append(p.batches, len(p.unsent)), p.unsent[:0]
	return p.conn.Flush()
}

func (p *listProducer) Confirm() error {
	if p.confirmed == 0 {
		if len(p.batches) == 0 {
			if err := p.push(); err != nil {
				return err
			}
		}
		if _, err := p.conn.Receive(); err != nil {
			return err
		}
		p.confirmed, p.batches = p.batches[0], p.batches[1:]
	}
	p.confirmed--
	return nil
}

func (p *listProducer) Close() { _ = p.conn.Close() }
