package logs

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

func FuzzLine(f *testing.F) {
	f.Add([]byte(`{"level":"warn","process":"qmgr","time":"2026-01-01T00:00:00.000Z","changes":["\u001b[2J"],"message":"text"}`))
	f.Add([]byte("panic: \x1b]0;title\x07"))
	f.Fuzz(func(t *testing.T, line []byte) {
		require.NotContains(t, string(parse(line, time.Time{}).Readable(false)), "\x1b")
	})
}
