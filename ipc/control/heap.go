package control

import (
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"

	"github.com/bargemq/barge/ipc/admin"
)

const (
	// headroom is the garbage that may gather between collections, at least.
	headroom = 8 << 20
	// quietBelow is how little a process with no work allocates in a beat.
	quietBelow = 256 << 10
	// worthReturning is the least garbage that is worth a collection at rest.
	worthReturning = 1 << 20
)

// A heap keeps a process's memory near what it uses. Left alone, Go lets a large
// heap double, collects a small one too often, and keeps for minutes what a burst took.
type heap struct {
	lastBeat, lastReturned uint64 // the bytes allocated by then
}

// fitCollector sets the room for garbage, and does so again after each collection, since a crowd
// can multiply a heap between two beats. The room is headroom, or leastPercent of what is live.
func fitCollector(leastPercent uint64) {
	if os.Getenv("GOGC") != "" {
		return
	}
	samples := []metrics.Sample{{Name: "/gc/heap/live:bytes"}, {Name: "/gc/gogc:percent"}}
	metrics.Read(samples)
	live, percent := samples[0].Value.Uint64(), samples[1].Value.Uint64()
	due := min(max(100*headroom/(live+1), leastPercent), 200)
	if due < percent*3/4 || due > percent*4/3 { // each change stops the world
		debug.SetGCPercent(int(due))
	}
	runtime.AddCleanup(new(*byte), fitCollector, leastPercent)
}

// leastGarbage is a percentage. Most of a listener's memory is its connections, which make little.
func leastGarbage(role admin.Role) uint64 {
	if role == admin.RoleListener {
		return 10
	}
	return 25
}

// tend is called at each beat.
func (h *heap) tend() {
	if os.Getenv("GOGC") != "" {
		return
	}
	samples := []metrics.Sample{{Name: "/gc/heap/allocs:bytes"}}
	metrics.Read(samples)
	allocated := samples[0].Value.Uint64()
	if allocated-h.lastBeat < quietBelow && allocated-h.lastReturned > worthReturning {
		h.lastReturned = allocated
		runtime.GC() // pools let go only at a second collection
		debug.FreeOSMemory()
	}
	h.lastBeat = allocated
}
