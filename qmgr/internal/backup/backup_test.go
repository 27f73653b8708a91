package backup_test

import (
	"bytes"
	"crypto/rand"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/bargemq/barge/config"
	"github.com/bargemq/barge/ipc/admin"
	"github.com/bargemq/barge/ipc/wire"
	"github.com/bargemq/barge/qmgr/internal/backup"
	"github.com/bargemq/barge/qmgr/internal/queues"
	"github.com/bargemq/barge/qmgr/internal/queues/queuestest"
)

func TestCopyRestoresWhatWasLoggedWhenItWasTaken(t *testing.T) {
	s := queuestest.New(t, "A", func(c *config.Catalog) { c.Queues["Q"] = config.NewQueue("Q", config.FromFile) })
	put := func(body string, persistent bool) {
		require.NoError(t, s.Put("Q", wire.Message{Body: []byte(body), Persistent: persistent}, queues.Claimant{}))
	}
	put("kept", true)
	put("in memory", false)
	taken := backup.NewCopy(s.State, s.Log.Hold())
	defer taken.Close()
	put("later", true)

	var written []byte
	require.NoError(t, taken.Send(new(admin.Contents), "", func(c admin.Copied) error {
		written = append(written, c.Piece...)
		return nil
	}))
	_, err := backup.Restore(queuestest.NewDisk(), rand.Reader, bytes.NewReader(written[:len(written)-1]))
	require.ErrorContains(t, err, "cut short")

	disk := queuestest.NewDisk()
	_, err = backup.Restore(disk, rand.Reader, bytes.NewReader(written))
	require.NoError(t, err)
	manager, messages, err := backup.Verify(disk, func(loss admin.Loss) { t.Error(loss) })
	require.NoError(t, err)
	require.Equal(t, "A", manager)
	require.EqualValues(t, 1, messages)
	require.Equal(t, []string{"kept"}, queuestest.Open(t, disk).Bodies("Q"))
}
