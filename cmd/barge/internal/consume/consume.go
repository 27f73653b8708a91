// Package consume reads messages, for barge get and barge browse. A get prints each one, or runs a
// command for it, and removes it from its queue only once that has succeeded.
package consume

import (
	"github.com/bargemq/barge/client"
	"github.com/bargemq/barge/cmd/barge/internal/attachment"
	"github.com/bargemq/barge/cmd/barge/internal/display"
)

// Options say which messages to read, and what to do with them.
type Options struct {
	Queue     string
	Selectors []client.Selector
	Limit     int // or 0 for all
	Format    display.MessageFormat
	Saver     attachment.Saver
}

// reached reports whether count messages are all that were asked for.
func (o *Options) reached(count int) bool { return o.Limit > 0 && count >= o.Limit }
