// Package compatibility replays what released versions recorded: a client, a sending channel and a backup.
package compatibility

import (
	"testing"

	"github.com/bargemq/barge/test/harness"
)

func TestMain(m *testing.M) { harness.Main(m) }
