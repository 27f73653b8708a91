package control

import (
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
)

// FollowBursts sets the room for garbage after each collection, and not only at each beat. It is for a process
// whose heap a crowd can multiply between two beats. The room is headroom, or leastPercent of what is live.
func FollowBursts(leastPercent uint64) {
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
	runtime.AddCleanup(new(*byte), FollowBursts, leastPercent)
}
