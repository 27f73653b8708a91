package client

import "runtime"

// panicking reports whether the caller was deferred by a function that has panicked. A Close
// then is not orderly: the message in hand may be what has killed the program.
func panicking() bool {
	var callers [32]uintptr
	frames := runtime.CallersFrames(callers[:runtime.Callers(2, callers[:])])
	for {
		frame, more := frames.Next()
		if frame.Function == "runtime.gopanic" {
			return true
		}
		if !more {
			return false
		}
	}
}
