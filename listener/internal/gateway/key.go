package gateway

import (
	"strings"

	"github.com/bargemq/barge/ipc/wire"
)

// KeyIn returns the key that a message's properties give its put, or "". It prefers Artemis's name.
func KeyIn(properties []wire.Property) (key string) {
	for _, p := range properties {
		switch {
		case p.Name == "_AMQ_DUPL_ID" && p.Value != "":
			return p.Value
		case key == "" && len(p.Name) == len("idempotency-key") && strings.EqualFold(p.Name, "idempotency-key"):
			key = p.Value
		}
	}
	return key
}
