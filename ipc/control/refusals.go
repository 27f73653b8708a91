package control

import (
	"sync"
	"time"

	"github.com/rs/zerolog"
)

// What a minute's log may say of refusals.
const (
	linesEach  = 10
	maxSources = 500
)

// Refusals logs those who are turned away. Each source has its own ration of
// lines, so that a noisy one cannot hide another. It is safe for concurrent use.
type Refusals struct {
	Log zerolog.Logger

	mu       sync.Mutex
	since    time.Time
	lines    map[string]int
	unlogged int
}

// Note logs one refusal, unless its source has had its ration.
func (r *Refusals) Note(source, user, from string, cause error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if time.Since(r.since) > time.Minute {
		r.since, r.lines = time.Now(), map[string]int{}
	}
	if n, known := r.lines[source]; n == linesEach || !known && len(r.lines) == maxSources {
		r.unlogged++
		return
	}
	r.lines[source]++
	event := r.Log.Warn().Str("user", user).Str("from", from).Err(cause)
	if r.unlogged > 0 {
		event.Int("unlogged_before", r.unlogged)
	}
	event.Msg("refused a caller")
	r.unlogged = 0
}
