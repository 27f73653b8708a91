package gateway

import (
	"crypto/rand"

	"github.com/bargemq/barge/internal/topic"
	"github.com/bargemq/barge/ipc/wire"
)

// Topics say what a Subscription takes, if that is publications and not a queue's messages.
type Topics struct {
	Pattern string
	// Name is the manager's for the subscription. Those who give the same one share its messages.
	// With none, it is the client's alone.
	Name string
	// Durable has it gather messages while nobody is subscribed, until [Request.DeleteDurable].
	Durable bool
}

// StartTopics is Start for a subscription that has Topics. It makes or resumes the manager's
// subscription, which then takes whatever the client publishes later.
func (r *Request) StartTopics(sub *Subscription) {
	name := sub.Topics.Name
	if name == "" { // qmgr could choose one, but then the client's next requests would have to wait for it
		name = "TEMP." + rand.Text()[:16]
	}
	sub.handle = r.open(&wire.OpenQueue{
		Queue: topic.Address(sub.Topics.Pattern), As: name, Durable: sub.Topics.Durable, Where: sub.Where,
	})
	r.Start(sub, topic.SubscriptionAddress(name))
}

// DeleteDurable ends one of the manager's subscriptions, and drops its messages.
// The request fails if it has consumers, so cancel the client's own first.
func (r *Request) DeleteDurable(name string) {
	handle := r.open(&wire.OpenQueue{Queue: topic.SubscriptionAddress(name)})
	r.session.sendInOrder(&wire.Close{Request: r.number(), Stream: handle, Disposal: wire.PurgeAndDelete})
}

// open asks for a handle, whose refusal is the request's. The request must not have its number yet.
func (r *Request) open(f *wire.OpenQueue) (handle uint64) {
	f.Request = r.session.add(step{receipt: r.receipt, interim: true})
	f.Access = wire.ToFetch
	r.session.sendInOrder(f)
	return f.Request
}
