package main

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/gomodule/redigo/redis"
)

const valkeyGroup = "g"

// valkeyStream uses a stream with one consumer group.
type valkeyStream struct{ valkeyServer }

func (v *valkeyStream) Declare(queue string) error {
	_, err := v.do("XGROUP", "CREATE", queue, valkeyGroup, "0", "MKSTREAM")
	if err != nil && strings.HasPrefix(err.Error(), "BUSYGROUP") {
		return nil // it exists
	}
	return err
}

func (v *valkeyStream) Depth(queue string) (int, error) { return redis.Int(v.do("XLEN", queue)) }

// Consume sends each batch's XACK and XDEL together with the next read.
func (v *valkeyStream) Consume(ctx context.Context, queue string, got func([]byte)) error {
	conn, err := v.dial()
	if err != nil {
		return err
	}
	defer func() { _ = conn.Close() }()
	name := fmt.Sprintf("%p", conn) // one that no other consumer has
	for ctx.Err() == nil {
		reply, err := conn.Do("XREADGROUP", "GROUP", valkeyGroup, name, "COUNT", window, "BLOCK", 100, "STREAMS", queue, ">")
		if err != nil {
			return err
		}
		if reply == nil {
			continue
		}
		entries, _ := element(element(reply, 0), 1).([]any)
		if len(entries) == 0 {
			return errors.New("XREADGROUP's reply has no entries")
		}
		ids := make(redis.Args, len(entries))
		for i, entry := range entries {
			ids[i] = element(entry, 0)
			body, _ := element(element(entry, 1), 1).([]byte) // got counts a missing one as damaged
			got(body)
		}
		// A Send that fails breaks the connection, which Do then reports.
		_ = conn.Send("XACK", append(redis.Args{queue, valkeyGroup}, ids...)...)
		_ = conn.Send("XDEL", append(redis.Args{queue}, ids...)...)
	}
	_, err = conn.Do("")
	return err
}

// element returns part of an array reply, or nil if there is no such part.
func element(reply any, i int) any {
	if array, _ := reply.([]any); i < len(array) {
		return array[i]
	}
	return nil
}

func (v *valkeyStream) Producer(queue string) (Producer, error) {
	conn, err := v.dial()
	if err != nil {
		return nil, err
	}
	return streamProducer{conn, queue}, nil
}

type streamProducer struct {
	conn  redis.Conn
	queue string
}

func (p streamProducer) Send(body []byte) error {
	if err := p.conn.Send("XADD", p.queue, "*", "b", body); err != nil {
		return err
	}
	return p.conn.Flush()
}

func (p streamProducer) Confirm() error {
	_, err := p.conn.Receive()
	return err
}

func (p streamProducer) Close() { _ = p.conn.Close() }
