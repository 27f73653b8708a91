package client

import (
	"cmp"
	"context"
	"encoding/json"
	"time"

	"github.com/bargemq/barge/ipc/wire"
)

// These repeat a little of package admin, which would bring every program the
// readers of definitions and their dependencies.

type adminRequest struct {
	Verb       string         `json:"verb"`
	Name       string         `json:"name"`
	Settings   []adminSetting `json:"settings,omitempty"`
	Who        string         `json:"who,omitempty"`
	Privileges []Privilege    `json:"privileges,omitempty"`
}

type adminSetting struct {
	Key    string   `json:"key"`
	Values []string `json:"values"`
}

type queueStatus struct {
	Type             string    `json:"type"`
	Source           string    `json:"source"`
	Persistent       bool      `json:"persistent"`
	DeliveryMode     string    `json:"delivery_mode"`
	Depth            int64     `json:"depth"`
	MaxDepth         int64     `json:"max_depth"`
	MaxBytes         int64     `json:"max_bytes"`
	MaxLength        int64     `json:"max_length"`
	OldestAgeSeconds int64     `json:"oldest_age_seconds"`
	Handles          int       `json:"handles"`
	LastPut          time.Time `json:"last_put"`
	LastGet          time.Time `json:"last_get"`
}

// command sends a command that can safely be repeated, and returns its items.
func command[T any](ctx context.Context, c *Conn, request adminRequest) (items []T, err error) {
	text, err := json.Marshal(request)
	if err != nil {
		return nil, err
	}
	err = c.retry(ctx, func(l *link) error {
		call := l.open()
		defer call.forget()
		l.send(&wire.Command{Request: call.request, JSON: text})
		for items = nil; ; {
			a, err := call.next(ctx)
			item, isItem := a.other.(*wire.Item)
			if !isItem {
				return cmp.Or(err, a.err)
			}
			items = append(items, *new(T))
			if err := json.Unmarshal(item.JSON, &items[len(items)-1]); err != nil {
				return err
			}
		}
	})
	return items, err
}
