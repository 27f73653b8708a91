package admin

import (
	"encoding/json"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"github.com/stretchr/testify/require"

	"github.com/bargemq/barge/ipc/wire"
)

// What is read must mean the same when it is sent again. An empty list is sent as none.
func FuzzCommand(f *testing.F) {
	f.Add([]byte(`{"verb":"queue.define","name":"Q","settings":[{"key":"max_depth","values":["5"]}]}`))
	f.Add([]byte(`{"verb":"queue.move","move":{"to":"Q","count":2,"id":"AQI=","reason":3},"password":""}`))
	f.Add([]byte(`{"link":{"state":"running","since":"2026-01-02T03:04:05+01:00","partners":[{}]},"site":{"queues":["A.*"]}}`))
	f.Add([]byte(`{"link":{"partners":[]}}`))
	f.Add([]byte(`{"verb":7`))
	f.Fuzz(func(t *testing.T, text []byte) {
		request, err := Parse(&wire.Command{JSON: text})
		if err != nil {
			require.Equal(t, wire.ProtocolError, wire.ReasonOf(err))
			return
		}
		sent, err := json.Marshal(request)
		if err != nil { // as for a time zone of 24 hours
			return
		}
		again, err := Parse(&wire.Command{JSON: sent})
		require.NoError(t, err)
		require.Empty(t, cmp.Diff(request, again, cmpopts.EquateEmpty()))
	})
}
