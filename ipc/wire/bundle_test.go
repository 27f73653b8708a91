package wire

import (
	"bytes"
	"encoding/binary"
	"net"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func member(body string) *Put {
	return &Put{Request: 1, Pipeline: 1, Address: "Q", Wait: 2, Message: Message{Body: []byte(body), Type: 1}}
}

// Each has one detail, so that none can be taken for the usual ones, or be left over from the member before.
func membersOfEveryKind() (all []*Put) {
	for _, detail := range []func(*Put){
		func(f *Put) { f.Message.Type = 0 },
		func(f *Put) { f.Message.Type = 2 },
		func(f *Put) { f.Message.Priority = 3 },
		func(f *Put) { f.Message.CorrelID = []byte("correl") },
		func(f *Put) { f.Message.ReplyTo = "R@M" },
		func(f *Put) { f.Message.Properties = []Property{{"k", strings.Repeat("v", 200)}} },
		func(f *Put) { f.Message.Header = []byte("header") },
		func(f *Put) { f.Message.Reports = OnExpiry },
		func(f *Put) { f.Persistence = NonPersistent },
		func(f *Put) { f.Lifetime = 4 },
		func(f *Put) { f.Key = "key" },
		func(f *Put) { f.Delay = 5 },
		func(f *Put) { f.ExactPriority = true },
	} {
		f := member("detailed")
		detail(f)
		all = append(all, f, member("usual"), member(""))
	}
	return all
}

func bundleOf(puts []*Put) *Puts {
	bundle := &Puts{Pipeline: 1, Address: "Q", Wait: 2, Number: 7}
	for _, f := range puts {
		bundle.Members = new(Encoder).AppendMember(bundle.Members, f)
	}
	return bundle
}

// unbundled returns the frames that a bundle stands for.
func unbundled(bundle *Puts) (frames [][]byte, err error) {
	for f, err := range new(Unbundler).Each(bundle) {
		if err != nil {
			return frames, err
		}
		frames = append(frames, Append(nil, f))
	}
	return frames, nil
}

func TestBundleStandsForItsPuts(t *testing.T) {
	puts := membersOfEveryKind()
	var want [][]byte
	for i, f := range puts {
		f.Number = 7 + uint64(i)
		want = append(want, Append(nil, f))
	}
	got, err := unbundled(bundleOf(puts))
	require.NoError(t, err)
	require.Equal(t, want, got)
	require.Equal(t, []byte("\x02hi\x00"), new(Encoder).AppendMember(nil, member("hi")))
}

func TestMemberHasAllThatAProducerSays(t *testing.T) {
	require.Equal(t, 14, reflect.TypeFor[Put]().NumField(), "give details the new field, if a pipeline may set it")
	require.Equal(t, 27, reflect.TypeFor[Message]().NumField(), "give details the new field, if a producer may set it")
}

func TestBundleEndsAtWhatIsMalformedOrTooMany(t *testing.T) {
	for _, rest := range []string{"\x05ab", "\x01a", "\x01a\x02\x01", "\x01a\x01\x80", "\x80"} {
		bundle := bundleOf([]*Put{member("sound")})
		bundle.Members = append(bundle.Members, rest...)
		got, err := unbundled(bundle)
		require.Equal(t, ProtocolError, ReasonOf(err), "%q", rest)
		require.Len(t, got, 1)
	}
	got, err := unbundled(bundleOf(slices.Repeat([]*Put{member("")}, MaxBundle+1)))
	require.ErrorContains(t, err, "over 512 members")
	require.Len(t, got, MaxBundle)

	for tags, sound := range map[string]int{"\x01\x80": 1, strings.Repeat("\x01", MaxBundle+1): MaxBundle} {
		var errs []error
		for _, err := range (&Acks{Tags: []byte(tags)}).Each() {
			errs = append(errs, err)
		}
		require.Equal(t, append(make([]error, sound), errBundle), errs)
	}
}

func TestWriterAddsMembersOnlyToTheLastFrame(t *testing.T) {
	w := NewWriter()
	first := &Acks{Stream: 1}
	second := &Acks{Stream: 2}
	long := bytes.Repeat([]byte{9}, bundleSize)
	w.QueueMember(first, []byte{1})
	w.QueueMember(first, []byte{2})
	w.QueueMember(second, []byte{3})
	w.Queue(&Flush{4})
	for range MaxBundle + 1 {
		w.QueueMember(second, []byte{5})
	}
	w.QueueMember(second, long)
	w.Close()
	w.QueueMember(second, []byte{6})

	var want []byte
	for _, f := range []Frame{
		&Acks{1, []byte{1, 2}}, &Acks{2, []byte{3}}, &Flush{4},
		&Acks{2, bytes.Repeat([]byte{5}, MaxBundle)}, &Acks{2, []byte{5}}, &Acks{2, long},
	} {
		want = Append(want, f)
	}
	var got bytes.Buffer
	require.ErrorIs(t, w.Run(&got), net.ErrClosed)
	require.Equal(t, want, got.Bytes())
}

// The socket takes a part of some pushes, and Run is writing during others.
func TestBundlesSurviveAnyPushes(t *testing.T) {
	listener, err := net.Listen("unix", t.TempDir()+"/s")
	require.NoError(t, err)
	defer func() { _ = listener.Close() }()
	near, err := net.Dial("unix", listener.Addr().String())
	require.NoError(t, err)
	far, err := listener.Accept()
	require.NoError(t, err)
	defer func() { _ = far.Close() }()

	const count = 400_000
	w := NewWriter()
	head := &Acks{Stream: 1}
	queue := func(from, to uint64) {
		for tag := from; tag < to; tag++ {
			w.QueueMember(head, binary.AppendUvarint(nil, tag))
			if tag%(count/8) == count/8-10 {
				w.Push(NewSocket(near))
			}
		}
	}
	queue(0, count/2)
	go func() {
		_ = w.Run(near)
		_ = near.Close()
	}()
	queue(count/2, count)
	w.Close()

	var next uint64
	reader := NewReader(far)
	for f, err := reader.Next(); err == nil; f, err = reader.Next() {
		for tag, err := range f.(*Acks).Each() {
			if err != nil || tag != next {
				t.Fatalf("tag %d is %d: %v", next, tag, err)
			}
			next++
		}
	}
	require.EqualValues(t, count, next)
}

func FuzzMembers(f *testing.F) {
	f.Add(bundleOf(membersOfEveryKind()).Members)
	f.Fuzz(func(t *testing.T, members []byte) {
		bundle := bundleOf(nil)
		bundle.Members = members
		want, _ := unbundled(bundle) // those before an error are sound
		var puts []*Put
		for _, frame := range want {
			put, err := Decode(frame)
			require.NoError(t, err)
			puts = append(puts, put.(*Put))
		}
		got, err := unbundled(bundleOf(puts))
		require.NoError(t, err)
		require.Equal(t, want, got)
	})
}
