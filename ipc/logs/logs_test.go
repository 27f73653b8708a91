package logs

import (
	"bytes"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/rs/zerolog"
	"github.com/stretchr/testify/require"

	"github.com/bargemq/barge/ipc/admin"
)

func numbered(from, to int) (lines []byte) {
	for n := from; n < to; n++ {
		lines = fmt.Appendf(lines, `{"level":"info","process":"qmgr","message":"%d"}`+"\n", n)
	}
	return lines
}

func newRotor(t *testing.T, limit int64) *rotor {
	return &rotor{path: filepath.Join(t.TempDir(), "barge.log"), limit: limit, opened: func(*os.File) {}}
}

func write(t *testing.T, w io.Writer, lines []byte) {
	_, err := w.Write(lines)
	require.NoError(t, err)
}

func open(t *testing.T, path string) *Reader {
	r, err := NewReader(path)
	require.NoError(t, err)
	t.Cleanup(r.Close)
	return r
}

func drain(t *testing.T, r *Reader) (text string) {
	for {
		entries, err := r.Next()
		if require.NoError(t, err); len(entries) == 0 {
			return text
		}
		var some []byte
		for _, e := range entries {
			some = append(some, e.JSON()...)
		}
		text += string(some)
	}
}

func TestFollowerMissesNothingWhileFilesRotate(t *testing.T) {
	const lines, step = 20_000, 40 // a step fills two files
	w := newRotor(t, 1000)
	r, steps := open(t, w.path), make(chan int)
	defer close(steps)
	go func() {
		for from := range steps {
			for n := from; n < from+step; n += 5 {
				_, _ = w.Write(numbered(n, n+5)) // the reader would miss them
			}
		}
	}()
	for from := 0; from < lines; from += step {
		steps <- from
		want, got := string(numbered(from, from+step)), ""
		for deadline := time.Now().Add(time.Minute); len(got) < len(want) && time.Now().Before(deadline); {
			got += drain(t, r)
		}
		require.Equal(t, want, got)
	}
	files, err := filepath.Glob(w.path + "*")
	require.NoError(t, err)
	require.Len(t, files, olderFiles+1)
	for _, file := range files {
		text, err := os.ReadFile(file)
		require.NoError(t, err)
		require.LessOrEqual(t, len(text), 1000)
	}
}

func TestFollowerThatIsOvertakenSaysSo(t *testing.T) {
	w := newRotor(t, 1000)
	write(t, w, numbered(0, 1))
	r := open(t, w.path)
	write(t, w, numbered(1, 1000))
	text := drain(t, r)
	require.Contains(t, text, "lines may be missing here")
	require.True(t, strings.HasSuffix(text, string(numbered(950, 1000))))
}

func TestFileMayBeEmptiedRemovedOrTorn(t *testing.T) {
	w := newRotor(t, FileSize)
	require.NoError(t, os.WriteFile(w.path, []byte(`{"level":"inf`), 0o600))
	r := open(t, w.path)
	require.Empty(t, drain(t, r))
	for n, meddle := range []func() error{func() error { return nil }, func() error { return os.Truncate(w.path, 0) }, func() error { return os.Remove(w.path) }} {
		require.NoError(t, meddle())
		write(t, w, numbered(n, n+1))
		require.Contains(t, "\n"+drain(t, r), "\n"+string(numbered(n, n+1)))
	}
}

func TestKeepLastCountsAcrossFilesAndReads(t *testing.T) {
	const lines = 24_000
	w := newRotor(t, 2*readSize)
	write(t, w, numbered(0, lines))
	even := func(e Entry) bool { n, _ := strconv.Atoi(e.Message); return n%2 == 0 }
	for _, n := range []int{0, 1, 2_700, 9_000, lines} {
		r := open(t, w.path)
		require.NoError(t, r.KeepLast(n, even))
		require.Equal(t, string(numbered(max(0, lines-2*n), lines)), drain(t, r), n)
	}
}

func TestOutletCountsWhatAStuckReaderCosts(t *testing.T) {
	const lines = 3 * maxBacklog / 1000
	from, to := io.Pipe()
	o, line := newOutlet(to), []byte(strings.Repeat("x", 999)+"\n")
	for range lines {
		o.add(line)
	}
	o.close()
	go func() { <-o.ended; _ = to.Close() }()
	text, err := io.ReadAll(from)
	require.NoError(t, err)
	kept := bytes.Count(text, line)
	require.Less(t, kept, lines)
	missing := 0
	for notice := range bytes.Lines(bytes.ReplaceAll(text, line, nil)) {
		var n int
		_, err := fmt.Sscanf(parse(notice, time.Now()).Message, "%d lines are missing", &n)
		require.NoError(t, err)
		missing += n
	}
	require.Equal(t, lines, kept+missing)
}

func TestWhateverAChildWritesBecomesEntries(t *testing.T) {
	w := newRotor(t, FileSize)
	b := &Book{outlets: []*outlet{newOutlet(w)}}
	endless := strings.Repeat("\x1b", 3*maxLine)
	b.Copy(strings.NewReader(string(numbered(0, 1))+"panic: oh\n\n\tmain.go:1\n"+endless), NewLogger(b, admin.RoleListener, 7))
	b.Close()
	var messages string
	for line := range strings.Lines(strings.TrimPrefix(drain(t, open(t, w.path)), string(numbered(0, 1)))) {
		e := parse([]byte(line), time.Time{})
		require.Equal(t, admin.RoleListener, e.Process)
		require.Equal(t, zerolog.ErrorLevel, e.Level)
		messages += e.Message
	}
	require.Equal(t, "panic: oh    main.go:1"+endless, messages)
}
