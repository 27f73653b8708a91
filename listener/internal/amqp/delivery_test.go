package amqp

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/bargemq/barge/config"
	"github.com/bargemq/barge/ipc/wire"
	"github.com/bargemq/barge/listener/internal/amqp/codec"
	. "github.com/bargemq/barge/listener/internal/amqp/codec/codectest" //nolint:revive // frames read better bare
	"github.com/bargemq/barge/listener/internal/amqp/frame"
	"github.com/bargemq/barge/qmgr/engine/enginetest"
)

const deadLetters = "SYSTEM.DEAD.LETTER.QUEUE"

func fill(m *enginetest.Manager, bodies ...string) { m.Client(enginetest.Admin).Put("Q", bodies...) }

// standing returns each message on Q, with its backouts.
func standing(m *enginetest.Manager) (all []string) {
	for _, message := range m.Browse("Q") {
		all = append(all, fmt.Sprint(string(message.Body), message.Backouts))
	}
	return all
}

func TestAnAcceptedMessageSurvivesAPowerCut(t *testing.T) {
	m := newManager(t)
	k := dial(t, m)
	k.producer(0, "Q")
	k.lazy = true
	k.send(0, Null, text("a"))
	k.send(0, Null, List(codec.Header, True), text("b"))
	require.Empty(t, *k.c.Output(), "it was answered before qmgr was heard")
	k.expect("disposition[true 0 1 true accepted[]]")
	m.PowerCut()
	require.Equal(t, []string{"a0", "b0"}, standing(m))
}

func TestARefusedMessageHarmsNoOther(t *testing.T) {
	m := newManager(t)
	k := dial(t, m)
	k.producer(0, "")
	k.lazy = true
	for _, to := range []string{"Q", "NONE", "Q"} {
		k.send(0, Null, List(codec.Properties, Null, Null, String(to)), text(to))
	}
	k.expect("disposition[true 0 0 true accepted", "disposition[true 1*amqp:not-found*barge-reason: 2085",
		"disposition[true 2 2 true accepted")
	k.send(0, Null, text("nowhere"))
	k.expect("disposition*set the message's `to`")
	require.Equal(t, 2, m.Depth("Q"))
}

func TestARefusedMessageThatWasSentSettledEndsItsLink(t *testing.T) {
	m := newManager(t)
	m.Alter("Q", func(q *config.Queue) { q.MaxDepth = 1 })
	k := dial(t, m)
	k.producer(0, "Q")
	for id := range uint32(2) {
		k.say(List(codec.Transfer, Uint(0), Uint(id), Binary(""), Uint(0), True), text("a"))
	}
	k.expect("detach[0 true*amqp:resource-limit-exceeded*2053")
}

func TestAProducerHasCreditOnlyAsItsMessagesAreAnswered(t *testing.T) {
	k := dial(t, newManager(t))
	k.producer(0, "Q")
	k.lazy = true
	for range producerCredit {
		k.send(0, Null, text("a"))
	}
	require.Empty(t, *k.c.Output())
	k.send(0, Null, text("a"))
	k.expect("detach*amqp:link:transfer-limit-exceeded")
}

func TestEachOutcome(t *testing.T) {
	for _, c := range []struct {
		outcome codec.Value
		left    []string
		dead    int
	}{
		{accepted, nil, 0},
		{List(codec.Released), []string{"a0"}, 0},
		{Null, []string{"a0"}, 0},
		{List(codec.Modified), []string{"a0"}, 0},
		{List(codec.Modified, True), []string{"a1"}, 0},
		{List(codec.Modified, True, True), nil, 1},
		{List(codec.Rejected), nil, 1},
	} {
		m := newManager(t)
		fill(m, "a")
		k := dial(t, m)
		k.consumer(0, "Q")
		k.say(flow(0, 0, 1, false))
		k.expect("transfer")
		k.say(settle(0, math.MaxUint32, c.outcome))
		k.expect()
		require.Equal(t, c.left, standing(m), Show(c.outcome))
		require.Equal(t, c.dead, m.Depth(deadLetters), Show(c.outcome))
	}
}

func TestAMessageThatExpiresWithItsConsumerIsNoDeadLetter(t *testing.T) {
	m := newManager(t)
	put := enginetest.Put("Q", "a")
	put.Lifetime = expiryDoubt / 2
	require.NoError(t, m.Client(enginetest.Admin).Ask(put))
	k := dial(t, m)
	k.consumer(0, "Q")
	k.say(flow(0, 0, 1, false))
	m.Advance(time.Second)
	k.say(settle(0, 0, List(codec.Modified, True, True)))
	m.Advance(time.Minute)
	require.Zero(t, m.Depth("Q")+m.Depth(deadLetters))
}

func TestAnOutcomeThatIsLeftUnsettledIsSettledOnceSynced(t *testing.T) {
	m := newManager(t)
	fill(m, "a")
	k := dial(t, m)
	k.consumer(0, "Q")
	k.say(flow(0, 0, 1, false))
	k.say(List(codec.Disposition, True, Uint(0), Null, False, accepted))
	k.expect("transfer", "disposition[false 0 0 true accepted")
	m.PowerCut()
	require.Zero(t, m.Depth("Q"))
}

func TestMessagesThatWereOnlyFetchedAheadLoseNoTries(t *testing.T) {
	m := newManager(t)
	m.Alter("Q", func(q *config.Queue) { q.BackoutThreshold = 3 })
	fill(m, "a", "b", "c")
	fetch := func() *client {
		k := dial(t, m)
		k.consumer(0, "Q")
		k.say(flow(0, 0, 1000, false))
		return k
	}
	fetch().say(detach(0, true))
	fetch().say(List(codec.End))
	fetch().say(List(codec.Close))
	require.Equal(t, []string{"a0", "b0", "c0"}, standing(m))

	fetch().leave(nil, true)
	require.Equal(t, []string{"a1", "b0", "c0"}, standing(m))
	k := fetch()
	for _, f := range k.expect("transfer", "transfer", "transfer") {
		require.Equal(t, "[true 0 - false 1]", sectionOf(f.payload, codec.Header), "JMS must see it as redelivered")
	}
	k.say(List(codec.Close))
	m.Advance(time.Minute)
	m.Finish()
	m.Kill()
	require.Equal(t, 1, m.Client(enginetest.Admin).Hold("Q", 3)[2].Backouts, "a restart has forgotten")
}

func TestAMessageOnItsLastTryComesOnlyWhenItIsWanted(t *testing.T) {
	m := newManager(t)
	m.Alter("Q", func(q *config.Queue) { q.BackoutThreshold = 1 })
	fill(m, "a", "b", "c")
	k := dial(t, m)
	k.consumer(0, "Q")
	k.say(flow(0, 0, 10, false))
	k.expect("transfer")
	k.say(settle(0, 0, accepted))
	k.expect("transfer")
	k.say(flow(0, 2, 10, true))
	k.expect("transfer", "flow")
}

func TestADrainSendsAllThatThereIsAndUsesUpTheCredit(t *testing.T) {
	m := newManager(t)
	k := dial(t, m)
	k.consumer(0, "Q")
	k.say(flow(0, 0, 5, false))
	k.expect()
	k.say(flow(0, 0, 5, true))
	k.expect("flow* 0 5 0 - true]")

	fill(m, "a", "b")
	k.expect()
	k.say(flow(0, 5, 5000, true))
	require.Equal(t, []string{"a", "b"}, bodiesOf(k.expect("transfer", "transfer", "flow* 0 5005 0 - true]")))
}

func TestCreditThatIsTakenBackIsNotUsed(t *testing.T) {
	m := newManager(t)
	fill(m, "a")
	k := dial(t, m)
	k.consumer(0, "Q")
	k.say(flow(0, 0, 10, false))
	k.say(flow(0, 1, 0, false))
	fill(m, "b")
	k.expect("transfer")
	require.Equal(t, []string{"b"}, enginetest.Bodies(m.Client(enginetest.Admin).Take("Q", 0)))
}

func TestALongMessageCrossesInFramesThatTheClientsWindowAllows(t *testing.T) {
	m := newManager(t)
	sent := slices.Concat(
		List(codec.Properties, String("id")), Describe(codec.Data, Binary(strings.Repeat("0123456789", 30_000))),
		Describe(codec.Data, Binary("end")), Describe(codec.Footer, Map(Symbol("k"), True)))
	k := dial(t, m)
	k.producer(0, "Q")
	k.send(0, Null, sent)
	k.expect("disposition*accepted")
	require.Equal(t, 300_003, m.Browse("Q")[0].LongBody)

	k = greeted(t, m, enginetest.Admin)
	k.say(List(codec.Open, String("app"), Null, Uint(frame.MinSize)))
	k.say(begin(0))
	k.expect("open", "begin")
	k.consumer(0, "Q")
	var got []byte
	for frames, more := uint32(0), true; more; frames += 7 {
		k.say(List(codec.Flow, Uint(frames), Uint(7), Uint(0), Uint(0), Uint(0), Uint(0), Uint(1)))
		require.LessOrEqual(t, len(k.heard), 7)
		require.NotEmpty(t, k.heard)
		for _, f := range k.heard {
			got = append(got, f.payload...)
			more = f.field(5).Bool()
		}
		k.heard = nil
	}
	_, got, err := codec.Split(got)
	require.NoError(t, err)
	require.True(t, slices.Equal(sent, got))
}

func TestALongMessageThatIsAbortedOrTooLongLeavesNothing(t *testing.T) {
	m := newManager(t)
	m.Alter("Q", func(q *config.Queue) { q.MaxLength = 200_000 })
	k := dial(t, m)
	k.producer(0, "Q")
	long := text(strings.Repeat("x", 400_000))
	k.send(0, Null, long)
	k.expect("disposition*amqp:link:message-size-exceeded")

	for piece := range slices.Chunk(long[:180_000], 60_000) {
		k.say(transfer(0, 1, true, Null), piece)
	}
	k.say(List(codec.Transfer, Uint(0), Null, Null, Null, Null, Null, Null, Null, Null, True))
	k.expect()
	require.Zero(t, m.Depth("Q")+k.c.unfinished+len(k.c.asked))
}

func TestABrowserSeesCopiesOfWhatIsDueAndThenWhatComesLater(t *testing.T) {
	m := newManager(t)
	delayed := enginetest.Put("Q", "later")
	delayed.Delay = time.Hour
	require.NoError(t, m.Client(enginetest.Admin).Ask(delayed))
	fill(m, slices.Repeat([]string{"a"}, 300)...)
	k := dial(t, m)
	source := List(codec.Source, String("Q"), Null, Null, Null, Null, Null, Symbol("copy"))
	k.say(attach("in", 0, true, source, Null))
	k.say(flow(0, 0, 1000, true))
	require.Equal(t, slices.Repeat([]string{"a"}, 300), bodiesOf(k.heard))
	require.Contains(t, k.heard[len(k.heard)-1].String(), " 0 1000 0 - true]")
	require.Equal(t, 301, m.Depth("Q"))

	k.say(flow(0, 1000, 10, false))
	k.heard = nil
	fill(m, "b")
	k.timers[0]()
	require.Equal(t, []string{"b"}, bodiesOf(k.expect("transfer")))
}

func TestASelectorKnowsAMessageByTheIDThatItsProducerGave(t *testing.T) {
	m := newManager(t)
	k := dial(t, m)
	k.producer(0, "Q")
	for _, id := range []string{"ID:a-1", "ID:a-2"} {
		k.send(0, Null, List(codec.Properties, String(id)), text(id))
	}
	k.heard = nil
	filters := Map(Symbol("jms-selector"), Describe(codec.SelectorFilter, String("JMSMessageID = 'ID:a-2'")))
	k.say(attach("in", 1, true, frame.Terminus{Kind: codec.Source, Address: "Q", Filters: filters}.Encode(), Null))
	k.say(flow(1, 0, 10, true))
	require.Equal(t, []string{"ID:a-2"}, bodiesOf(k.expect("attach", "transfer", "flow")))
}

func TestAConsumerOfADeletedQueueIsDetached(t *testing.T) {
	k := dial(t, newManager(t))
	k.say(attach("temp", 0, false, Null, frame.Terminus{Kind: codec.Target, Dynamic: true}.Encode()))
	target, err := frame.ReadTerminus(k.expect("attach*REPLY.*@QM1", "flow")[0].field(6))
	require.NoError(t, err)
	k.consumer(1, target.Address)
	k.say(detach(0, true))
	k.expect(fmt.Sprint("detach[1 true*amqp:not-found*", wire.UnknownObject), "detach[0 true -]")
}

func TestQpidJMSReleasesForAFailureUnlessItHasStoppedTheLink(t *testing.T) {
	m := newManager(t)
	fill(m, "a")
	k := dial(t, m)
	k.c.isQpidJMS = true
	k.consumer(0, "Q")
	k.say(flow(0, 0, 5, false))
	k.say(settle(0, 0, List(codec.Released)))
	k.say(flow(0, 2, 3, true))
	k.say(settle(1, 1, List(codec.Released)))
	k.expect("transfer", "transfer", "flow")
	require.Equal(t, []string{"a1"}, standing(m))

	k.coordinator()
	k.say(flow(0, 5, 5, false))
	k.say(settle(2, 2, List(codec.Released)))
	k.say(detach(0, true))
	k.expect("transfer", "transfer", "detach")
	require.Equal(t, []string{"a1"}, standing(m), "a transacted session releases what it has fetched ahead")
}
