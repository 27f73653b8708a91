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
	require.ErrorContains(t, l.withResumePoint(wire.Errorf(wire.QueueFull, "full")), "resume at line 6")
	for _, l.Message.Key = range []string{"", "k"} {
		for _, lost := range []error{client.ErrOutcomeUnknown, client.ErrConnectionBroken} {
			require.EqualError(t, l.withResumePoint(lost), "line 6: "+lost.Error()+
				"\nlines confirmed before it: 5, of 9 sent\nthey are not persistent, "+
				"so a restart of the manager has lost any still queued: look at the queue first")
		}
	}

	l = linePutter{putter: &putter{Options: Options{Message: client.Message{Key: "k"}}}}
	tooOld := wire.Errorf(wire.Unsupported, "the manager would ignore a key")
	require.Equal(t, tooOld, l.withResumePoint(tooOld))
}
