package stat

// SyncCheck is the workload that gives the verdict Durable.
const SyncCheck = "fsync"

// The metrics that a report draws on.
const (
	Rate         = "msgs/s"
	Durable      = "durable" // 1 if confirms waited for a sync, and otherwise 0
	Queued       = "queued"
	Restart      = "kill-to-get-s"
	FilledMemory = "filled-MiB"
	FreshMemory  = "fresh-MiB"
	RestedMemory = "after-load-MiB"
)
