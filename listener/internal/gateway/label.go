package gateway

import (
	"github.com/bargemq/barge/client"
	"github.com/bargemq/barge/internal/bodytext"
	"github.com/bargemq/barge/ipc/wire"
)

// LabelOf returns what m says of its body.
func LabelOf(m *client.Message) bodytext.Label {
	return bodytext.Label{ContentType: m.ContentType, Format: m.Format, CCSID: m.CCSID, Encoding: m.Encoding}
}

// LabelIn is LabelOf for a message's header.
func LabelIn(h *wire.Header) bodytext.Label {
	return bodytext.Label{ContentType: h.ContentType, Format: h.Format, CCSID: h.CCSID, Encoding: h.Encoding}
}
