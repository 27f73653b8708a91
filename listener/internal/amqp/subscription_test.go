package amqp

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/bargemq/barge/listener/internal/amqp/codec"
	. "github.com/bargemq/barge/listener/internal/amqp/codec/codectest" //nolint:revive // frames read better bare
	"github.com/bargemq/barge/listener/internal/amqp/frame"
	"github.com/bargemq/barge/qmgr/engine/enginetest"
)

func topicSource(name string, durable bool, marks ...string) codec.Value {
	capabilities := Symbols(append(marks, "topic")...)
	return frame.Terminus{Kind: codec.Source, Address: name, Durable: durable, Capabilities: capabilities}.Encode()
}

func publish(m *enginetest.Manager, bodies ...string) {
	m.Client(enginetest.Admin).Put("topic=news", bodies...)
}

// drain returns what a new link finds, and leaves it unsettled.
func (k *client) drain(name string, handle uint32, source codec.Value) []string {
	k.say(attach(name, handle, true, source, Null))
	k.say(flow(handle, 0, 100, true))
	require.True(k.t, k.heard[len(k.heard)-1].is(codec.Flow), "%s", k.heard)
	bodies := bodiesOf(k.heard)
	k.heard = nil
	return bodies
}

func TestADurableSubscriptionLastsUntilItsLinkIsClosed(t *testing.T) {
	m := newManager(t)
	k := dial(t, m)
	news := topicSource("news", true)
	require.Empty(t, k.drain("sub", 0, news))
	k.say(attach("sub", 1, true, news, Null))
	k.say(detach(1, true))
	k.say(detach(0, false))
	k.expect("attach", "detach*amqp:resource-locked", "detach[0 false -]")

	publish(m, "a")
	require.Equal(t, []string{"a"}, k.drain("sub", 0, news))
	k.say(detach(0, false))
	k.say(attach("sub", 0, true, Null, Null))
	k.say(detach(0, true))
	k.say(attach("sub", 0, true, Null, Null))
	k.expect("detach", "attach*subscription=app:sub", "detach[0 true -]", "attach", "detach*amqp:not-found")
}

func TestAnotherTopicReplacesADurableSubscriptionThatHasNoConsumers(t *testing.T) {
	m := newManager(t)
	k := dial(t, m)
	k.drain("sub", 0, topicSource("news", true, shared))
	publish(m, "old")
	k.say(attach("sub|2", 1, true, topicSource("#", true, shared), Null))
	k.say(detach(0, false))
	k.expect("attach", "detach[1*amqp:resource-locked", "detach[0")
	require.Empty(t, k.drain("sub", 0, topicSource("#", true, shared)))
}

func TestThoseWhoShareASubscriptionShareItsMessages(t *testing.T) {
	m := newManager(t)
	first := dial(t, m)
	second := dial(t, m)
	second.c.container = "another"
	source := topicSource("news", false, shared, global)
	first.drain("sub|global-volatile1", 0, source)
	first.drain("sub|global", 1, topicSource("news", true, shared, global))
	publish(m, "a")
	require.Equal(t, []string{"a"}, second.drain("sub|global-volatile2", 0, source))
	first.say(flow(0, 100, 1, true))
	first.say(flow(1, 100, 1, true))
	first.expect("flow", "transfer[1", "flow")
}

func TestNoLocalLeavesOutAConnectionsOwnPublications(t *testing.T) {
	m := newManager(t)
	k := dial(t, m)
	filters := Map(Symbol("no-local"), Describe(codec.NoLocalFilter, String("")))
	k.drain("sub", 0, frame.Terminus{Kind: codec.Source, Address: "topic=news", Filters: filters}.Encode())
	k.producer(1, "topic=news")
	k.send(1, Null, text("own"))
	publish(m, "other")
	k.say(flow(0, 100, 10, true))
	require.Equal(t, []string{"other"}, bodiesOf(k.expect("disposition", "transfer", "flow")))
}

func TestSubscriptionsThatJMSTellsApartHaveDifferentNames(t *testing.T) {
	parts := []string{"a", "a.a", "a:a", "a%3Aa", "a%temporary", "a:a%temporary", "a:a:a"}
	seen := map[string]bool{}
	note := func(container, link string, marks ...string) {
		c := connection{container: container}
		for _, durable := range []bool{true, false} {
			name := c.subscriptionName(link, Symbols(marks...), durable)
			require.False(t, seen[name], name)
			seen[name] = true
		}
	}
	for _, link := range parts {
		note("any", link+"|global", shared, global)
		for _, container := range parts {
			note(container, link, shared)
		}
	}
	require.Contains(t, seen, "a:a")
}
