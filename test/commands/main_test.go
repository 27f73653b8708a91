// Package commands tests the barge command: its scripts in testdata, signals and terminals, apply and dump, MQSC,
// status and doctor. It also runs the examples in the manual.
package commands

import (
	"testing"

	"github.com/bargemq/barge/test/harness"
)

func TestMain(m *testing.M) { harness.Main(m) }
