package selector

import (
	"encoding/hex"
	"slices"
	"strings"

	"github.com/bargemq/barge/ipc/wire"
)

// jmsPrefixes come between ID: and the text of an id, where JMS shows one that AMQP has given it.
var jmsPrefixes = [...]string{"AMQP_NO_PREFIX:", "AMQP_STRING:", "AMQP_UUID:", "AMQP_ULONG:"}

// readings returns the ids that some text may stand for. Each that is long also stands for its wire.ShortID,
// which is what an MQI program has of it to copy into a reply.
func readings(written string) [][]byte {
	ids := [][]byte{[]byte(written)}
	rest, prefixed := strings.CutPrefix(written, idPrefix)
	if prefixed {
		id, err := hex.DecodeString(strings.TrimPrefix(rest, "AMQP_BINARY:"))
		if err == nil {
			ids = append(ids, id)
		}
		for _, prefix := range jmsPrefixes {
			if text, found := strings.CutPrefix(rest, prefix); found {
				ids = append(ids, []byte(text))
			}
		}
	}
	for _, id := range ids {
		if short := wire.ShortID(id); !wire.SameCorrelID(short, id) {
			ids = append(ids, short)
		}
	}
	return ids
}

// spells reports whether some text is another way to write the id that n names, if it names one.
func (e *evaluation) spells(n node, written string) bool {
	var ids [][]byte
	name, _ := n.(identifier)
	switch {
	case name == correlID:
		ids = append(ids, e.Message.CorrelID)
	case name == ownID, name == messageID && ManagersID(written) == nil:
		own := e.headerOf().ProducersID()
		ids = append(ids, own, wire.ShortID(own))
	}
	if len(ids) == 0 || len(ids[0]) == 0 {
		return false
	}
	e.work += len(written)
	return slices.ContainsFunc(readings(written), func(reading []byte) bool {
		return slices.ContainsFunc(ids, func(id []byte) bool { return wire.SameCorrelID(id, reading) })
	})
}

func namesAnID(n node) bool {
	name, _ := n.(identifier)
	return name == correlID || name == ownID || name == messageID
}

func (e *evaluation) spellsAny(n node, among map[string]struct{}) bool {
	found := false
	for written := range among { // all of them, so that the work does not depend on the map's order
		found = e.spells(n, written) || found
	}
	return found
}

// ManagersID reads text that has the form of a manager's id for a message, or returns nil.
func ManagersID(written string) []byte {
	digits, prefixed := strings.CutPrefix(written, idPrefix)
	if !prefixed || len(digits) != 2*len(wire.MessageID{}) {
		return nil
	}
	id, err := hex.DecodeString(digits)
	if err != nil {
		return nil
	}
	return id
}

// IDIn undoes IDText.
func IDIn(text string) []byte {
	digits, prefixed := strings.CutPrefix(text, idPrefix)
	if !prefixed {
		return []byte(text)
	}
	id, err := hex.DecodeString(digits)
	if err != nil || IDText(id) != text {
		return []byte(text)
	}
	return id
}

func equalityOn(name identifier, written string) (Equality, bool) {
	if name == correlID {
		return Equality{OfCorrelID: true, Values: readings(written)}, true
	}
	id := ManagersID(written)
	return Equality{Values: [][]byte{id}}, name == messageID && id != nil
}
