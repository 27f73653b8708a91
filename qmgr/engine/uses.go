package engine

import (
	"slices"

	"github.com/bargemq/barge/config"
	"github.com/bargemq/barge/ipc/wire"
)

// Uses returns the queues that the session has open, is receiving from, or has put to.
func (s *Session) Uses() map[string]wire.Access {
	uses := map[string]wire.Access{}
	for q := range s.producing {
		uses[q.Def.Name] |= wire.ToDeliver
	}
	if s.channel != nil && s.channel.Def.Sends() {
		uses[s.channel.Def.Serves()] |= wire.ToFetch
	}
	if s.client == nil {
		return uses
	}
	for _, h := range s.client.handles {
		if h.queue != nil {
			uses[h.queue.Def.Name] |= h.access
		}
	}
	for _, st := range s.client.streams {
		if name := st.queue.Def.Name; st.consumes() && uses[name]&toTake == 0 {
			uses[name] |= wire.ToFetch
		}
	}
	return uses
}

// Unsettled reports whether the session has messages that are uncommitted or unacknowledged.
func (s *Session) Unsettled() bool { return s.client != nil && s.client.unsettled > 0 }

// Dismiss ends the session for an operator, and tells its peer why. One that is in a command is answered first.
func (s *Session) Dismiss(cause error) {
	s.caller.Lapsed = func(*config.Catalog) error { return cause }
	s.endIfLapsed()
}

// MayInspect reports whether the session has getprop on a queue. It logs no refusal.
func (s *Session) MayInspect(queue string) bool { return s.mayAt(config.GetProp, queue) }

// MayInspectAny reports whether any grant gives the session getprop.
func (s *Session) MayInspectAny() bool {
	inspects := func(g config.Grant) bool { return slices.Contains(g.Privileges, config.GetProp) }
	return s.e.Rights().Any(s.caller.User, s.caller.Groups, inspects)
}

// EndLinks ends a channel's links with some partners, at once or when they have finished their batches.
func (e *Engine) EndLinks(channel string, partners []string, now bool) {
	e.channels.EndLinks(channel, partners, now)
}

// Rest has an on-demand channel wait for its next message.
func (e *Engine) Rest(channel string) { e.channels.Rest(channel) }
