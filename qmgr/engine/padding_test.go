package engine_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/bargemq/barge/ipc/wire"
	et "github.com/bargemq/barge/qmgr/engine/enginetest"
)

func TestCorrelationIDSelectsWhateverItsPadding(t *testing.T) {
	m := et.New(t, "QM", 1, "Q")
	c := currentClient(m)
	const padding = "\x00\x00\x00"
	for body, id := range map[string]string{"bare": "ab", "padded": "ab" + padding, "longer": "ab\x00c", "none": ""} {
		put := et.Put("Q", body)
		put.Message.CorrelID = []byte(id)
		mustStore(t, c, put)
	}
	for selection, want := range map[wire.Selection][]string{
		{CorrelID: "ab"}:                            {"bare", "padded"},
		{CorrelID: "ab\x00"}:                        {"bare", "padded"},
		{CorrelID: padding}:                         nil,
		{CorrelID: "ab\x00", Where: "TRUE"}:         {"bare", "padded"},
		{Where: "JMSCorrelationID = 'ab'"}:          {"bare", "padded"},
		{Where: "JMSCorrelationID = 'ID:616200'"}:   {"bare", "padded"},
		{Where: "'ID:6162006300'=JMSCorrelationID"}: {"longer"},
		{Where: "JMSCorrelationID <> 'ID:616200'"}:  {"longer"},
	} {
		reader := currentClient(m)
		receive := &wire.Receive{Request: 1, Queue: "Q", Messages: 9, Bytes: 1 << 20, Select: selection}
		require.NoError(t, reader.Do(receive))
		got, err := reader.Messages()
		require.NoError(t, err)
		require.ElementsMatch(t, want, et.Bodies(got), "%#v", selection)
		reader.Hangup()
	}
}
