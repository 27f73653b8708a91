package control

import (
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
)

const (
	// headroom is the garbage that may gather between collections, or a quarter of what is live if that is more.
	headroom = 8 << 20
	// quietBelow is how little a process with no work allocates in a beat.
	quietBelow = 256 << 10
	// worthReturning is the least garbage that is worth a collection at rest.
	worthReturning = 1 << 20
)

// A heap keeps a process's memory near what it uses. Left alone, Go lets a large
// heap double, collects a small one too often, and keeps for minutes what a burst took.
type heap struct {
	percent                int
	lastBeat, lastReturned uint64 // the bytes allocated by then
}

// tend is called at each beat.
func (h *heap) tend() {
	if os.Getenv("GOGC") != "" {
		return
	}
	samples := []metrics.Sample{{Name: "/gc/heap/allocs:bytes"}, {Name: "/gc/heap/live:bytes"}}
	metrics.Read(samples)
	allocated, live := samples[0].Value.Uint64(), samples[1].Value.Uint64()
	if percent := int(min(max(100*headroom/(live+1), 25), 200)); percent != h.percent {
		h.percent = percent
		debug.SetGCPercent(percent)
	}
	if allocated-h.lastBeat < quietBelow && allocated-h.lastReturned > worthReturning {
		h.lastReturned = allocated
		runtime.GC() // pools let go only at a second collection
		debug.FreeOSMemory()
	}
	h.lastBeat = allocated
}
