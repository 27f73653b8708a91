package delta

import (
	"bytes"
	"encoding/binary"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/bargemq/barge/ipc/codec"
	"github.com/bargemq/barge/ipc/wire"
)

// A link is the two ends of one direction.
type link struct{ sender, receiver Coder }

// carry checks that f arrives as it was, and returns what was sent.
func (l *link) carry(t *testing.T, f wire.Frame) (sent []byte) {
	t.Helper()
	original := wire.Append(nil, f)
	l.sender.Shorten(f)
	sent = wire.Append(nil, f)
	l.sender.Release()
	got, err := wire.Decode(sent)
	require.NoError(t, err)
	require.NoError(t, l.receiver.Restore(got))
	require.Equal(t, original, wire.Append(nil, got))
	l.receiver.Release()
	return sent
}

func sale(n uint64) *wire.Message {
	m := &wire.Message{
		Body: []byte("twenty bytes of sale"), Type: 1, Persistent: true, PutTime: 1_800_000_000_000_000 + int64(n),
		User: "till", Origin: "SHOP17", Destination: "SALES@HQ",
	}
	binary.BigEndian.PutUint64(m.ID[copy(m.ID[:], "a random prefix!"):], n)
	return m
}

func batchOf(messages ...*wire.Message) *wire.Batch {
	b := &wire.Batch{}
	for _, m := range messages {
		b.Messages = append(b.Messages, new(codec.Codec).Append(nil, m))
	}
	return b
}

// The bytes are the format, which partners of every later version must read.
func TestASecondFrameHasOnlyWhatDiffers(t *testing.T) {
	const connection = 0xfedcba9876543210
	var out, back link
	var sent, confirmed []byte
	for n := uint64(1000); n <= 1001; n++ {
		b := batchOf(sale(n))
		b.Follows = wire.Position{Number: n - 1, Connection: connection}
		b.First = wire.Position{Number: n, Connection: connection}
		b.Now = sale(n).PutTime
		last := b.First
		sent = out.carry(t, b)
		confirmed = back.carry(t, &wire.Confirm{Last: last, Taken: 4 * n, Progress: n})
	}
	require.Equal(t, "\x0f\x00\x01\x00\x01\x20"+"\x1a\x14twenty bytes of sale\x01\x00\x00\x00\x00"+
		"\x18\x1d\x02\xe9\xe9"+"\x01", string(sent[5:]))
	require.Equal(t, "\x01\x00\x04\x00\x00\x00\x00\x01", string(confirmed[5:]))
}

func TestWhatAProducerSaysIsNeverShortened(t *testing.T) {
	describe := func(m *wire.Message, text string) *wire.Message {
		m.Body = []byte(text)
		m.CorrelID = []byte(text)
		m.ReplyTo = text
		m.Properties = []wire.Property{{Name: text, Value: text}}
		m.Header = (&wire.Header{ContentType: text}).Encode()
		return m
	}
	length := func(guess string) int {
		return len(new(link).carry(t, batchOf(describe(sale(1), "secret"), describe(sale(2), guess))))
	}
	require.Equal(t, length("wrong!"), length("secret"))
}

func TestAnyFramesArriveAsTheyWere(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	var l link
	for range 2000 {
		b := &wire.Batch{First: wire.Position{Number: random.Uint64()}, Now: int64(random.Uint64())}
		for range random.IntN(5) {
			m := sale(random.Uint64N(1000))
			m.User = strings.Repeat("u", random.IntN(3)*random.IntN(maxStamp))
			m.Expiry = random.Int64N(2)
			content := batchOf(m).Messages[0]
			if random.IntN(4) == 0 { // the rest of a message that has gone in fragments
				content = content[random.IntN(len(content)):]
			}
			b.Messages = append(b.Messages, content)
		}
		l.carry(t, b)
		l.carry(t, &wire.Confirm{Taken: random.Uint64(), Paused: "full"})
		l.carry(t, &wire.Part{Data: []byte("cargo")})
	}
}

func TestAStampThatTheLastCannotSupplyIsRefused(t *testing.T) {
	for _, s := range []short{
		{prefix: 1000}, {suffix: 1000}, {prefix: 30, suffix: 30}, {prefix: -1}, {suffix: -1},
		{middle: bytes.Repeat([]byte("x"), maxStamp+1)},
	} {
		var l link
		l.carry(t, batchOf(sale(1)))
		err := l.receiver.Restore(&wire.Batch{Messages: [][]byte{new(codec.Codec).Append(nil, &s)}})
		require.Equal(t, wire.ProtocolError, wire.ReasonOf(err), "%+v", s)
	}
}

func FuzzMessages(f *testing.F) {
	f.Add(batchOf(sale(1)).Messages[0], batchOf(sale(2)).Messages[0])
	f.Add([]byte{0, 0, 0, 1, 'x'}, []byte{0, 1, 0, 0})
	f.Fuzz(func(t *testing.T, first, second []byte) {
		new(link).carry(t, &wire.Batch{Messages: [][]byte{first, second, first}})
		fromPartner := &wire.Batch{Messages: [][]byte{first, second}}
		if new(Coder).Restore(fromPartner) == nil {
			require.LessOrEqual(t, len(fromPartner.Messages[1]), len(second)+maxStamp)
		}
	})
}
