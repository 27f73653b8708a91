// Package access tests who a caller is, and what it may do: passwords, certificates, grants, and each privilege in
// each protocol.
package access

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
