package store

import (
	"bytes"
	"errors"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// A pairedDir ends a sync only when another is under way.
type pairedDir struct {
	Dir
	meeting chan struct{}
	failing string
}

func (d pairedDir) Open(name string) (File, error) {
	f, err := d.Dir.Open(name)
	return pairedFile{f, d, name}, err
}

type pairedFile struct {
	File
	dir  pairedDir
	name string
}

var errSyncRefused = errors.New("the sync is refused")

func (f pairedFile) Sync() error {
	select {
	case f.dir.meeting <- struct{}{}:
	case <-f.dir.meeting:
	case <-time.After(time.Minute):
		return errors.New("the sync is alone")
	}
	if f.name == f.dir.failing {
		return errSyncRefused
	}
	return f.File.Sync()
}

func TestTwoSegmentsAreSyncedAtOnce(t *testing.T) {
	const size = minSegmentSize
	dir := Dir(t.TempDir())
	for number := range int64(4) {
		require.NoError(t, createSegment(dir, number, size))
	}
	data := bytes.Repeat([]byte("abc"), size)
	outcomes := map[string]error{"": nil, segmentName(2): errSyncRefused, segmentName(3): errSyncRefused}
	for failing, want := range outcomes {
		w := segmentWriter{format: format{segmentSize: size}, fs: pairedDir{dir, make(chan struct{}), failing}}
		require.ErrorIs(t, w.writeSynced(10, data, nil), want)
		require.NoError(t, w.close())
	}
	reader := newSegmentReader(format{segmentSize: size}, dir)
	defer reader.close()
	got := make([]byte, len(data))
	require.NoError(t, reader.readAt(got, 10))
	require.Equal(t, data, got)
}
