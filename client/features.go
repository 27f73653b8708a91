package client

import (
	"cmp"
	"strings"

	"github.com/bargemq/barge/ipc/wire"
)

// A manager ignores the fields that it does not know, so nothing that matters is sent to one that lacks its feature.

func (l *link) lacks(features uint64) bool { return features&^l.welcome.Features != 0 }

func (l *link) errTooOld(what string) error {
	return public(wire.Errorf(wire.Unsupported, "%s runs the first release of Barge, which would ignore %s: "+
		"upgrade it, or do without that", l.welcome.Manager, what))
}

func (l *link) checkPut(put *wire.Put) error {
	switch {
	case l.welcome.Features == wire.ClientFeatures:
		return nil
	case l.lacks(wire.Topics) && strings.ContainsAny(put.Address, "=*"):
		return public(wire.Errorf(wire.Unsupported, "%s runs the first release of Barge, which has no topics, "+
			"and puts to one site at a time: upgrade it", l.welcome.Manager))
	case !l.lacks(put.Needs()):
		return nil
	case put.Needs()&wire.Topics != 0:
		return l.errTooOld("a request to supersede or to retain")
	case put.Key != "":
		return l.errTooOld("a key")
	}
	return l.errTooOld(cmp.Or(put.Message.Indispensable(), "a delay"))
}

func (l *link) checkSelection(s wire.Selection) error {
	if s.Where != "" && l.lacks(wire.Selectors) {
		return l.errTooOld("a selector")
	}
	return nil
}
