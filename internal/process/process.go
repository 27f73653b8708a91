// Package process says whether a process of this host is alive.
package process

import (
	"bytes"
	"fmt"
	"os"
)

// Alive counts a zombie as dead, since a container's first process may never reap it.
// While it is being reaped, its state is X.
func Alive(pid int) bool {
	stat, _ := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
	// The state follows the program's name, which may itself hold brackets.
	fields := bytes.Fields(stat[bytes.LastIndexByte(stat, ')')+1:])
	return len(fields) > 0 && !bytes.ContainsAny(fields[0], "ZX")
}
