// Package supervision tests a manager's processes: start, restart, reload and stop, the log, systemd and containers,
// and a host that takes away an address, a socket or a lock.
package supervision

import (
	"testing"

	"github.com/bargemq/barge/test/harness"
)

func TestMain(m *testing.M) { harness.Main(m) }
