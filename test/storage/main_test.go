// Package storage tests what a manager keeps on disk: syncs before confirms, damaged files, backup, restore and
// salvage.
package storage

import (
	"testing"

	"github.com/bargemq/barge/test/harness"
)

func TestMain(m *testing.M) { harness.Main(m) }
