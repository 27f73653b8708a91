package stomp

import (
	"github.com/bargemq/barge/ipc/wire"
	"github.com/bargemq/barge/listener/internal/gateway"
)

// A key's header is a property too, since consumers may rely on it. A MESSAGE repeats its value
// in usedKeyHeader. A program that forwards headers copies both, and the key then does not act again.
const usedKeyHeader = "barge-used-key"

// keyOf returns that of a SEND with some properties, or "".
func keyOf(f *frame, properties []wire.Property) string {
	key := gateway.KeyIn(properties)
	if key == "" || key == f.get(usedKeyHeader) {
		return ""
	}
	return key
}
