// Package clients tests the Go library against a real manager: puts and gets, transactions, handles, redelivery,
// shared connections and reconnection.
package clients

import (
	"testing"

	"github.com/bargemq/barge/test/harness"
)

func TestMain(m *testing.M) { harness.Main(m) }
