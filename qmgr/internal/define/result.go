package define

import (
	"errors"
	"fmt"
	"slices"

	"github.com/rs/zerolog"

	"github.com/bargemq/barge/config"
	"github.com/bargemq/barge/internal/topic"
	"github.com/bargemq/barge/ipc/admin"
	"github.com/bargemq/barge/ipc/wire"
)

// Changed returns a result whose lists are never null in JSON.
func Changed(lines ...string) admin.Changed {
	return admin.Changed{Changes: append([]string{}, lines...), Warnings: []string{}}
}

// result tells a caller who is no administrator only of the queue in hand.
func (p *plan) result() admin.Changed {
	d := p.draft
	result := Changed(slices.Concat(p.Change.Summary(), d.Done)...)
	for _, name := range d.Purge {
		n := p.Purged[name]
		if subscription, found := topic.SubscriptionIn(name); found && n > 0 {
			result.Changes = append(result.Changes,
				fmt.Sprintf("deleted %s from subscription %s", admin.Messages(n), subscription))
		} else if n > 0 || d.Queues[name].Holds() {
			result.Changes = append(result.Changes, fmt.Sprintf("deleted %s from queue %s", admin.Messages(n), name))
		}
	}
	if d.Confined {
		result.Warnings = append(result.Warnings, d.Warnings...)
	} else {
		result.Warnings = append(result.Warnings, slices.Concat(p.Kept, d.Warnings, p.Warnings)...)
	}
	return result
}

// AsRefusal gives mistakes in definitions their reason code, and returns any other error as it is.
func AsRefusal(err error) error {
	if _, ok := errors.AsType[config.Problems](err); ok {
		return wire.Errorf(wire.BadDefinition, "%v", err)
	}
	return err
}

// changesPerLine keeps lines readable, and few enough for a journal's rate limit.
const changesPerLine = 10

// LogChanges logs changes under message, in as many lines as they need.
func LogChanges(log zerolog.Logger, changes []string, message string) {
	if len(changes) <= changesPerLine {
		log.Info().Strs("changes", changes).Msg(message)
		return
	}
	for some := range slices.Chunk(changes, changesPerLine) {
		log.Info().Strs("changes", some).Int("of", len(changes)).Msg(message)
	}
}
