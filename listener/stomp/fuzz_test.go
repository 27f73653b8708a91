package stomp

import (
	"bytes"
	"io"
	"strings"
	"testing"
	"testing/iotest"
	"unicode/utf8"

	"github.com/stretchr/testify/require"

	"github.com/bargemq/barge/internal/selector"
	"github.com/bargemq/barge/internal/topic"
	"github.com/bargemq/barge/ipc/wire"
)

var versions = []version{0, v10, v11, v12}

// transcript parses all that it can, and says what it found.
func transcript(t *testing.T, v version, in io.Reader) (found []string) {
	p := newParser(in)
	for p.version = v; ; {
		f, err := p.next()
		require.LessOrEqual(t, len(p.head), maxHead+2)
		var body []byte
		for ended := false; err == nil && !ended; {
			room := len(body) + 7
			body, ended, err = p.body(body, room)
			require.LessOrEqual(t, len(body), room)
		}
		if err != nil {
			require.True(t, wire.ReasonOf(err) != wire.Failed || !p.midFrame, "%v has no reason", err)
			return found
		}
		found = append(found, f.command, string(body))
		for _, h := range f.headers {
			found = append(found, h.name, h.value)
		}
		var put wire.Put
		if describe(&put, f) == nil {
			require.GreaterOrEqual(t, int64(put.Lifetime), int64(0))
			require.True(t, 0 <= put.Delay && put.Delay <= wire.MaxDelay)
		}
		if sub, err := subscriptionOf(f, "client"); err == nil {
			require.True(t, 1 <= sub.Prefetch && sub.Prefetch <= maxPrefetch)
		}
		_, _, _ = heartbeatsOf(f)
		_, _ = durableToDelete(f, "client", nil)
	}
}

func FuzzFramesReadTheSameHoweverTheyArrive(f *testing.F) {
	for _, seed := range []string{
		"CONNECT\r\naccept-version:1.0, 1.2\r\nheart-beat:1,99999999999999\r\n\r\n\x00\n\n",
		"STOMP\npasscode:a\\cb\\q\n\n\x00",
		"SEND\ndestination: /queue/Q\ncontent-length:3\nexpires:1\n\na\x00b\x00SEND\na\\c:\\n\\r\\\\\na\\c:2\nexpiration:9223372036854775806\n\nbody\x00",
		"ACK\ncontent-length:5\nid:1\n\n\x00SUBSCRIBE\nprefetch-count:0\nack:client\n\n\x00",
		"SEND\ncontent-length:1\n\nab\x00", "SEND\ncontent-length:104857600\n\n", "SEND\n:\n\n\x00", "SEND\na:\\\n\n\x00", "SEND\n\x00",
		"SEND\nx-delay:-9223372036854775808\nAMQ_SCHEDULED_TIME:1\nbarge-delay:5\nbarge-report:expiry\n\n\x00",
		"SUBSCRIBE\nselector:a > 1\n\n\x00",
		"SUBSCRIBE\ndestination:/topic/a.*.>\nid:1\ndurable:true\nauto-delete:false\n\n\x00",
		"SEND\na:" + strings.Repeat("x", maxGreeting) + "\n\n\x00",
	} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, input []byte) {
		for _, v := range versions {
			require.Equal(t, transcript(t, v, bytes.NewReader(input)), transcript(t, v, iotest.OneByteReader(bytes.NewReader(input))))
		}
	})
}

func FuzzTextIsOnlyEverOneHeader(f *testing.F) {
	for _, seed := range []string{"plain", "a:b", "x\nack:1", "x\r\n\r\nbody\x00SEND", `\n\`, "\xff\ufffd é"} {
		f.Add(seed, seed)
	}
	f.Fuzz(func(t *testing.T, name, value string) {
		if name == "" || len(name+value) > wire.MaxPropertyBytes/2 {
			t.Skip()
		}
		for _, v := range versions[1:] {
			h := head{version: v}
			h.begin("MESSAGE")
			h.add(name, value)
			text := string(h.end())
			require.True(t, utf8.ValidString(text))
			require.Equal(t, 3, strings.Count(text, "\n"))
			require.False(t, strings.ContainsAny(text, "\r\x00"))
			found := transcript(t, v, strings.NewReader(text+"\x00"))
			require.Len(t, found, 4)
			if v == v12 && utf8.ValidString(name+" "+value) && !strings.Contains(name+value, "\x00") {
				require.Equal(t, []string{name, value}, found[2:])
			}
		}
	})
}

func FuzzTypesThatAreReadAreWrittenTheSame(f *testing.F) {
	for _, seed := range []string{"a=int32, b = bool", "a=int32,a=bool", "c=int8", "a", "b=string,", "a=date"} {
		f.Add(seed)
	}
	properties := []wire.Property{{Name: "a"}, {Name: "b"}}
	f.Fuzz(func(t *testing.T, list string) {
		types, err := parseTypes(list, properties)
		if err != nil {
			require.Equal(t, wire.BadOption, wire.ReasonOf(err))
			return
		}
		first := wire.Header{Types: types}
		types, err = parseTypes(formatTypes(&first, properties), properties)
		require.NoError(t, err)
		require.Equal(t, first.Encode(), (&wire.Header{Types: types}).Encode())
	})
}

func FuzzAGroupsIDComesBackAsItWasWritten(f *testing.F) {
	for _, seed := range []string{"shop", "ID:00ff", "ID:41", "ID:", "ID:00FF"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		written := selector.IDText([]byte(text))
		require.Equal(t, written, selector.IDText(selector.IDIn(written)))
	})
}

func FuzzATopicComesBackAsItWasSent(f *testing.F) {
	for _, seed := range []string{"a", "a.b", "a/b.c", "a..b.", "/a", "a.*", "a/>", "a.b*", "a.#.b", "$a", ""} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		destination := topicPrefix + text
		name, badTopic := topicOf(destination)
		pattern, badPattern := patternOf(destination)
		if badPattern == nil {
			require.NoError(t, topic.CheckPattern(pattern))
		} else {
			require.Equal(t, wire.BadTopic, wire.ReasonOf(badPattern))
		}
		if badTopic != nil {
			require.Equal(t, wire.BadTopic, wire.ReasonOf(badTopic))
			return
		}
		require.Equal(t, destination, destinationOf(name, destination))
		require.True(t, badPattern != nil || pattern == name)
	})
}
