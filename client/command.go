package client

import (
	"context"
	"encoding/json"
	"time"

	"github.com/bargemq/barge/ipc/wire"
)

// These repeat a little of package admin, which would bring every program the
// readers of definitions and their dependencies.

type adminRequest struct {
	Verb     string         `json:"verb"`
	Name     string         `json:"name"`
	Settings []adminSetting `json:"settings,omitempty"`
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
	MaxLength        int64     `json:"max_length"`
	OldestAgeSeconds int64     `json:"oldest_age_seconds"`
	Handles          int       `json:"handles"`
	LastPut          time.Time `json:"last_put"`
	LastGet          time.Time `json:"last_get"`
}

// command sends a command that can safely be repeated, and returns its one item.
func command[T any](ctx context.Context, c *Conn, request adminRequest) (item T, err error) {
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
