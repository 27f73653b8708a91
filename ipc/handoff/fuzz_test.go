package handoff

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/bargemq/barge/ipc/codec"
	"github.com/bargemq/barge/ipc/wire"
)

func FuzzNote(f *testing.F) {
	f.Add(new(codec.Codec).Append(nil, &Note{Listener: "MAIN", Hello: wire.Hello{User: "ann"}, From: "127.0.0.1:1", TLS: true, Certificate: []byte{1}}))
	f.Fuzz(func(t *testing.T, data []byte) {
		var c codec.Codec
		var note, again Note
		if c.Decode(data, &note) == nil {
			require.NoError(t, c.Decode(c.Append(nil, &note), &again))
			require.Equal(t, note, again)
		}
	})
}
