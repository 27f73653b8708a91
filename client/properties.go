package client

import (
	"context"
	"encoding/json"
	"strconv"
	"time"

	"github.com/bargemq/barge/config"
	"github.com/bargemq/barge/ipc/admin"
	"github.com/bargemq/barge/ipc/wire"
)

// QueueInfo is a queue's properties.
type QueueInfo struct {
	// Kind is local, kernel, remote, alias or model; or, for a queue that a program
	// made, temporary or dynamic. An alias describes itself, not its target.
	Kind       string
	Persistent bool // what a message is unless its put says otherwise
	Notices    bool // whether it is in notice mode
	Depth      int64
	MaxDepth   int64 // -1 for no limit
	MaxLength  int64
	OldestAge  time.Duration
	Handles    int
	// These are zero if there has been none since qmgr started.
	LastPut, LastGet time.Time
}

// Inquire returns a queue's properties. It needs the getprop privilege.
func (c *Conn) Inquire(ctx context.Context, queue string) (QueueInfo, error) {
	q, err := command[admin.QueueStatus](ctx, c, admin.Request{Verb: admin.ShowQueue, Name: clipAddress(queue)})
	info := QueueInfo{
		Kind: string(q.Type), Persistent: q.Persistent, Notices: q.DeliveryMode == config.Notice, Depth: q.Depth, MaxDepth: q.MaxDepth,
		MaxLength: int64(q.MaxLength), OldestAge: time.Duration(q.OldestAgeSeconds) * time.Second, Handles: q.Handles, LastPut: q.LastPut, LastGet: q.LastGet,
	}
	if q.IsDynamic() {
		info.Kind = string(q.Source)
	}
	return info, err
}

// A Setting is a change to a queue.
type Setting struct{ key, value string }

// SetMaxDepth sets the most messages that a queue holds, or with -1 no limit.
func SetMaxDepth(n int64) Setting { return Setting{"max_depth", strconv.FormatInt(n, 10)} }

// SetMaxLength sets the most bytes of body and properties in one message.
func SetMaxLength(n int64) Setting { return Setting{"max_length", strconv.FormatInt(n, 10)} }

// SetNotices turns notice mode on or off. That is refused with [ErrInUse] while the
// queue is open to fetch or browse.
func SetNotices(on bool) Setting {
	if on {
		return Setting{"delivery_mode", string(config.Notice)}
	}
	return Setting{"delivery_mode", string(config.OnRequest)}
}

// Alter changes a queue, in all these ways or none. It needs the setprop privilege.
func (c *Conn) Alter(ctx context.Context, queue string, settings ...Setting) error {
	request := admin.Request{Verb: admin.AlterQueue, Name: clipAddress(queue)}
	for _, s := range settings {
		request.Settings = append(request.Settings, config.Setting{Key: s.key, Values: []string{s.value}})
	}
	_, err := command[admin.Changed](ctx, c, request)
	return err
}

// command sends a command that can safely be repeated, and returns its one item.
func command[T any](ctx context.Context, c *Conn, request admin.Request) (item T, err error) {
	text, err := json.Marshal(request)
	if err != nil {
		return item, err
	}
	err = c.retry(ctx, func(l *link) error {
		answer, err := frameIn[*wire.Item](l.ask(ctx, func(request uint64) wire.Frame { return &wire.Command{Request: request, JSON: text} }))
		if err != nil {
			return err
		}
		return json.Unmarshal(answer.JSON, &item)
	})
	return item, err
}
