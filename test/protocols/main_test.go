// Package protocols tests what a listener serves besides Barge's own protocol: the JSON routes, IBM's REST API,
// metrics, STOMP, AMQP and the classic protocol. Long uploads and failed deliveries are tested across protocols.
package protocols

import (
	"testing"

	"github.com/bargemq/barge/test/harness"
)

func TestMain(m *testing.M) { harness.Main(m) }
