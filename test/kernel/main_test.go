// Package kernel tests System V queues: feeding and forwarding, C and Perl programs that know nothing of Barge, ipcs
// and ipcrm.
package kernel

import (
	"testing"

	"github.com/bargemq/barge/test/harness"
)

func TestMain(m *testing.M) { harness.Main(m) }
