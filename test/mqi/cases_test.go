//go:build system

package mqi

import (
	"encoding/binary"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/bargemq/barge/ipc/codec"
	"github.com/bargemq/barge/ipc/wire"
	"github.com/bargemq/barge/test/harness"
)

const forCases = temporaryModel + `
[[queue]]
name = 'PERMANENT'
type = 'model'
permanent = true
[[queue]]
name = 'FUSSY'
backout_threshold = 1
[[queue]]
name = 'SETTABLE'
[[queue]]
name = 'PAUSED'
[[queue]]
name = 'ALIAS'
type = 'alias'
target = 'FUSSY'
[[queue]]
name = 'KERNEL'`

func TestCasesUnderSanitizers(t *testing.T) {
	t.Parallel()
	for name, flags := range map[string]string{"address and undefined": memoryChecked, "thread": raceChecked} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			cases := harness.BuildMQI(t, flags).Compile(t, "cases", "*_test.c")
			m := harness.StartManager(t, forCases+harness.KernelKeys())
			m.MQSC("DEFINE TOPIC(PRICES) TOPICSTR('shop/prices')")
			names := strings.Fields(output(t, command(t, cases, nil)))
			require.Greater(t, len(names), 35)
			for _, name := range names {
				t.Run(name, func(t *testing.T) { output(t, command(t, cases, at(m), name)) })
			}
		})
	}
}

const sampleTable = `{"channel": [{"name": "APP", "type": "clientConnection",
"clientConnection": {"queueManager": "QM1",
"connection": [{"host": "\u0068\ud83d\ude00", "port": 1}]}, "transmissionSecurity": {"cipherSpecification": "ANY"}}]}`

func sampleFrames() []byte {
	header := wire.Header{
		Types: []wire.ValueType{wire.Int32Value}, ContentType: `text/plain; charset="ibm037"`, CCSID: 1200,
		OwnID: make([]byte, 24), GroupID: []byte("g"), GroupSeq: 2, Descriptor: wire.Descriptor{StatedTime: "2000"},
	}
	message := wire.Message{
		Body: []byte("body"), Type: 1, ReplyTo: "A@B", Properties: []wire.Property{{Name: "a.b", Value: "1"}},
		DeadReason: wire.QueueFull, Destination: "Q@C", Attachments: []wire.Attachment{{Name: "f", Size: 1}},
		Header: header.Encode(), Reports: wire.OnArrival, PutTime: 1 << 50,
	}
	frames := wire.Append(nil, &wire.Delivery{Request: 1, Message: new(codec.Codec).Append(nil, &message), Lifetime: 1})
	return wire.Append(frames, &wire.Done{Request: 1, Reason: wire.NoMessage, Text: "none"})
}

func sampleRFH2() []byte {
	const folder = `<usr><a dt='i4'>1</a><b><c dt="r8">.5</c> <d xsi:nil='true'/></b><e>&lt;&#x41;</e></usr>`
	numbers := func(all ...uint32) []byte {
		encoded, _ := binary.Append(nil, binary.LittleEndian, all)
		return encoded
	}
	size := uint32(len(folder))
	return slices.Concat([]byte("RFH "), numbers(2, 40+size, 546, 1208), []byte("MQSTR   "), numbers(0, 1208, size),
		[]byte(folder+"body"))
}

// MQI_CORPUS names a folder in which to keep the seeds, for `make -C client/mqi fuzz CORPUS=…`.
func TestDecodersSurviveMutation(t *testing.T) {
	t.Parallel()
	// The decoders are hidden in the library, so these are compiled in.
	mutate := harness.BuildMQI(t, memoryChecked).Compile(t, "mutate", "fuzz.c", "../src/base.c", "../src/charset.c",
		"../src/descriptor.c", "../src/json.c", "../src/link.c", "../src/properties.c", "../src/rfh2.c",
		"../src/structure.c", "../src/target.c", "../src/tls.c", "../src/value.c", "../src/wire.c")
	corpus := os.Getenv("MQI_CORPUS")
	if corpus == "" {
		corpus = t.TempDir()
	}
	args := []string{"100000"}
	for decoder, seed := range [][]byte{sampleFrames(), sampleRFH2(), []byte(sampleTable)} {
		file := filepath.Join(corpus, string(rune('a'+decoder)))
		require.NoError(t, os.WriteFile(file, append([]byte{byte(decoder)}, seed...), 0o600))
		args = append(args, file)
	}
	output(t, command(t, mutate, []string{"BARGE_EXPLAIN="}, args...))
}
