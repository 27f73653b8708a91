package control

import (
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
)

// FollowBursts sets the room for garbage after each collection, and not only at each beat.
// It is for a process whose heap a crowd can multiply between two beats.
func FollowBursts() {
	if os.Getenv("GOGC") == "" {
		afterCollection(0)
	}
}

// afterCollection is given the percentage that it set last.
func afterCollection(percent int) {
	live := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
	metrics.Read(live)
	due := int(min(max(100*headroom/(live[0].Value.Uint64()+1), 25), 200))
	if due < percent*3/4 || due > percent*4/3 { // each change stops the world
		percent = due
		debug.SetGCPercent(percent)
	}
	runtime.AddCleanup(new(*byte), afterCollection, percent)
}
