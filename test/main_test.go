// Package test tests the real programs.
package test

import (
	"os"
	"testing"

	"github.com/bargemq/barge/test/harness"
)

func TestMain(m *testing.M) {
	if os.Getenv(openVariable) != "" {
		openAndExit(os.Args[1:])
	}
	harness.Main(m)
}
