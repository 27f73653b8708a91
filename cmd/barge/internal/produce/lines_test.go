package produce

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/bargemq/barge/client"
	"github.com/bargemq/barge/ipc/wire"
)

func TestResumePointPromisesNothingUntrue(t *testing.T) {
	l := linePutter{putter: &putter{tally: tally{sent: 9, stored: 5}}}
	err := l.withResumePoint(client.ErrOutcomeUnknown)
	require.ErrorContains(t, err, "lines stored for certain: 5\nresume at line 6")

	l.Message.Persistence = client.NonPersistent
	err = l.withResumePoint(client.ErrOutcomeUnknown)
	require.ErrorContains(t, err, "lines confirmed before those: 5\nthey are not persistent")
	require.NotContains(t, err.Error(), "resume")

	l = linePutter{putter: &putter{Options: Options{Message: client.Message{Key: "k"}}}}
	tooOld := wire.Errorf(wire.Unsupported, "the manager would ignore a key")
	require.Equal(t, tooOld, l.withResumePoint(tooOld))
}
