package topics

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/bargemq/barge/client"
	"github.com/bargemq/barge/test/harness"
)

func TestSupersede(t *testing.T) {
	m := start(t, harness.OneQueue)
	m.do("queue define AUDIT")
	m.do("queue alter Q --max-depth 3 --copy-to AUDIT")
	m.do("put Q a1 --supersede a")
	m.do("put Q plain")
	m.do("put Q b1 --supersede b --delay 1h")
	m.crash()
	m.do("put Q a2 --supersede a")
	m.do("put Q b2 --supersede b --priority 9")
	m.refuses(failed, "is full", "put Q c1 --supersede c")
	require.Equal(t, []string{"b2", "plain", "a2"}, m.Bodies("Q"))
	require.ElementsMatch(t, []string{"a1", "plain", "b1", "a2", "b2"}, m.Bodies("AUDIT"))
	status, err := m.Queue(t.Context(), "Q")
	require.NoError(t, err)
	require.EqualValues(t, 2, status.Superseded)
	require.Zero(t, status.Gets)
}

func TestAHeldMessageIsSupersededOnceItIsGivenBack(t *testing.T) {
	m := start(t, harness.OneQueue)
	conn, ctx := m.Dial(), harness.Context(t)
	m.do("put Q old --supersede k")
	tx := conn.Begin()
	_, err := tx.Get(ctx, "Q", 0)
	require.NoError(t, err)
	m.do("put Q new --supersede k")
	require.Equal(t, 2, m.Depth("Q"))
	require.NoError(t, tx.Backout(ctx))
	require.Equal(t, "new\n", m.do("get Q --all --lines"))
}

func TestTheLastToCommitSupersedes(t *testing.T) {
	m := start(t, harness.OneQueue)
	conn, ctx := m.Dial(), harness.Context(t)
	tx := conn.Begin()
	_, err := tx.Put(ctx, "Q", client.Message{Body: []byte("put first"), Supersede: "k"})
	require.NoError(t, err)
	m.do("put Q between --supersede k")
	require.NoError(t, tx.Commit(ctx))
	require.Equal(t, []string{"put first"}, m.Bodies("Q"))
}

func TestADeadLetterSupersedesNothing(t *testing.T) {
	m := start(t, harness.OneQueue+"backout_threshold = 1\n")
	conn, ctx := m.Dial(), harness.Context(t)
	for _, body := range []string{"first", "second"} {
		m.do("put Q %s --supersede k", body)
		tx := conn.Begin()
		_, err := tx.Get(ctx, "Q", 0)
		require.NoError(t, err)
		require.NoError(t, tx.Backout(ctx))
	}
	m.do("put Q latest --supersede k")
	m.do("queue move %s", deadLetters)
	require.Equal(t, []string{"latest", "first", "second"}, m.Bodies("Q"))
}

func TestEachTopicSupersedesItsOwn(t *testing.T) {
	m := start(t, "")
	m.do("subscription define S --topic #")
	for _, words := range []string{"a a1", "b b1", "a a2"} {
		m.do("publish %s --supersede latest", words)
	}
	require.Equal(t, []string{"b1", "a2"}, m.held("S"))
}

func TestAMessageHasTheRoomOfTheOneThatItReplaces(t *testing.T) {
	m := start(t, harness.OneQueue+"max_bytes = '2KiB'\n")
	for _, letter := range []string{"a", "b"} {
		m.do("put Q %s --supersede k", strings.Repeat(letter, 1500))
	}
	require.Equal(t, []string{strings.Repeat("b", 1500)}, m.Bodies("Q"))
}
