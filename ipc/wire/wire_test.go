package wire

import (
	"bytes"
	"encoding/binary"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/stretchr/testify/require"
)

// samples has a frame of every kind, with no field left zero.
func samples() []Frame {
	message := Message{
		[]byte("body"), 2, 3, []byte("correl"), "R@M", []Property{{"k", "v"}}, true, MessageID{1}, 4, "user", "origin", "D@M", 5, 6, "dead", 7, 8,
		9, 10, []Attachment{{"name", 11, [32]byte{12}}}, true, "channel",
		[]byte("header"), 13, OnExpiry, packedProperties{}, nil,
	}
	ticket := Ticket{[16]byte{1}, [16]byte{2}, 3, 4}
	offer, backlog := Offer{1, true, 2, true}, Backlog{1, 2, "paused"}
	return []Frame{
		&Hello{1, 2, RoleSender, "name", "manager", 3, true, "user", "secret", true, 4, true},
		&Welcome{1, 2, "manager", 3, ticket, 4, "a:1,b:1"}, &Done{1, QueueFull, "text"},
		&Put{1, "Q", 2, 3, Persistent, message, 4, 5, 6, true, true, "key", 7, true},
		&Stored{1, MessageID{2}, true, true, true, 3}, &Puts{1, "Q", 2, 3, []byte{1, 'a', 0}}, &Acks{1, []byte{2, 3}},
		&Receive{1, "Q", 2, 3, 4, true, Selection{-5, "id", "correl", "a = 1"}, 6, true, true},
		&Delivery{1, 2, 3, []byte("message"), true, 4, true, 5}, &OnDemand{1},
		&Credit{1, 2, 3, true, true}, &Drained{1, 2}, &Claim{1, "id"},
		&Settle{1, 2, true, 3, 4, true, true}, &Close{1, 2, 3, PurgeAndDelete, 4, true, true},
		&End{1, 2, true, 3},
		&Flush{1}, &Browse{1, "Q", 2, 3, Selection{4, "id", "correl", "a = 1"}},
		&Command{1, []byte("{}")}, &Item{1, []byte("{}")},
		&Attach{"partner", StoreID{1}, 2, offer, backlog}, &Open{StoreID{1}, offer, backlog}, &Resumed{1, 2},
		&Opened{StoreID{1}, Position{2, 3}, StoreID{4}, []Partial{{5, 6}}, offer, Prefix{7, [32]byte{8}}, 9,
			Recovery{true, true, 10}},
		&Declare{1, "Q", 2, 3, 4, 5, 6, true, true, 7, 8, 9, 10, 11, true},
		&Room{1, 2, true, NoSpace, "text"}, &Withdraw{"Q", 1},
		&Return{"Q", 1, QueueFull, "text"}, &Shortage{[]string{"A", "B"}}, &Fragment{1, 2, 3, []byte{4}}, &backlog,
		&Batch{Position{1, 2}, Position{3, 4}, [][]byte{{5}, {6}}, 7, true, true},
		&Confirm{Position{1, 2}, 3, "paused", true, true, true, 4}, &Finish{},
		&Heartbeat{1, 2, 3, true, "stalled"}, &Talk{[]byte{1}, true},
		&Upload{1, "Q", 2, []byte{3}, 4}, &Download{1, 2, 3}, &Chunk{1, []byte{2}}, &Part{1, 2, []byte{3}, 4},
		&OpenQueue{1, "Q", ToFetch, "as", true, true, "a > 1"}, &Handle{1, "Q", true, true},
		&Recall{1, ticket}, &Recalled{1, History{[]Run{{2, 3}}, 4}, true}, &Forget{[16]byte{1}},
	}
}

func TestEveryFrameSurvivesAnySplit(t *testing.T) {
	var stream []byte
	sampled := map[kind]bool{}
	for _, f := range samples() {
		stream, sampled[f.kind()] = Append(stream, f), true
	}
	for k, maker := range newFrame {
		require.Equal(t, maker != nil, sampled[kind(k)], "kind %d", k)
	}
	for _, src := range []io.Reader{bytes.NewReader(stream), iotest.OneByteReader(bytes.NewReader(stream)), iotest.DataErrReader(bytes.NewReader(stream))} {
		r := NewReader(src)
		for _, want := range samples() {
			got, err := r.Next()
			require.NoError(t, err)
			require.Equal(t, want, got)
		}
		_, err := r.Next()
		require.Equal(t, io.EOF, err)
	}
}

func TestLargestMessageFitsInABatch(t *testing.T) {
	label := strings.Repeat("x", MaxLabel)
	m := Message{
		Body: make([]byte, MaxInline), Type: 1<<63 - 1, CorrelID: make([]byte, MaxCorrelID),
		ReplyTo: label, User: label, Origin: label, Destination: label, DeadChannel: label, DeadText: strings.Repeat("x", maxDeadText),
		Header: make([]byte, MaxHeader), unknown: make([]byte, MaxHeader),
	}
	for range MaxProperties {
		m.Properties = append(m.Properties, Property{Value: strings.Repeat("x", MaxPropertyBytes/MaxProperties)})
	}
	for i := range MaxAttachments {
		m.Cargo, m.Attachments = 1, append(m.Attachments, Attachment{Name: fmt.Sprintf("%0*d", MaxAttachmentName, i), Size: 1 << 30})
	}
	require.NoError(t, m.Check())
	const restOfABatch = 40 << 10
	frame := Append(nil, &Put{Message: m})
	require.Less(t, len(frame)+restOfABatch, MaxFrame)

	r := NewReader(io.MultiReader(bytes.NewReader(frame), bytes.NewReader(Append(nil, &Heartbeat{}))))
	for range 2 {
		_, err := r.Next()
		require.NoError(t, err)
	}
	require.Len(t, r.buf, busyBuffer, "the buffer shrinks again")
}

func TestClaimedLengthAllocatesNothing(t *testing.T) {
	for length, want := range map[uint32]string{0: "claims 0 bytes", MaxFrame: "unexpected EOF", MaxFrame + 1: "claims", 1<<32 - 1: "claims"} {
		r := NewReader(bytes.NewReader(append(binary.BigEndian.AppendUint32(nil, length), "a little"...)))
		_, err := r.Next()
		require.ErrorContains(t, err, want)
		require.Len(t, r.buf, idleBuffer)
	}
}

func FuzzReader(f *testing.F) {
	for _, sample := range samples() {
		f.Add(Append(nil, sample))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		frame, err := NewReader(bytes.NewReader(data)).Next()
		if err != nil {
			return
		}
		again, err := NewReader(bytes.NewReader(Append(nil, frame))).Next()
		require.NoError(t, err)
		require.Equal(t, frame, again)
	})
}

// TestReleasedFramesReadTheSame holds, for each kind of frame, bytes that a release has sent and what they meant.
// Lines are only ever added. A field that is newer than a line is not in its JSON, and is not compared.
func TestReleasedFramesReadTheSame(t *testing.T) {
	text, err := os.ReadFile("testdata/released.txt")
	require.NoError(t, err)
	for line := range strings.Lines(string(text)) {
		encoded, meaning, _ := strings.Cut(line, " ")
		data, err := hex.DecodeString(encoded)
		require.NoError(t, err)
		got, err := Decode(data)
		require.NoError(t, err, line)
		want, decoder := newFrame[got.kind()](), json.NewDecoder(strings.NewReader(meaning))
		decoder.DisallowUnknownFields()
		require.NoError(t, decoder.Decode(want), line)
		require.Equal(t, want, got)
	}
	var missing strings.Builder
	for _, f := range samples() {
		meaning, err := json.Marshal(f)
		require.NoError(t, err)
		if line := fmt.Sprintf("%x %s\n", Append(nil, f), meaning); !strings.Contains(string(text), line) {
			missing.WriteString(line)
		}
	}
	if missing.Len() > 0 {
		t.Fatalf("add these to testdata/released.txt:\n%s", &missing)
	}
}

func FuzzGreeting(f *testing.F) {
	f.Add(Append(nil, samples()[0]))
	f.Fuzz(func(t *testing.T, data []byte) {
		rest := bytes.NewReader(data)
		if _, err := readGreeting(rest); err == nil {
			require.EqualValues(t, lengthSize+binary.BigEndian.Uint32(data), len(data)-rest.Len(), "it read beyond the greeting")
		}
	})
}
