//go:build system

package amqp

import (
	"bytes"
	"testing"

	"github.com/stretchr/testify/require"
)

// samples are the kinds of body that each driver has. The long ones are of 5 MB, and so of many frames.
var samples = []string{
	"text", "binary", "number", "map", "list", "null", "data", "several-data", "sequences", "long-data", "long-text",
}

func TestMessagesArriveUnchanged(t *testing.T) {
	withEachLibrary(t, func(t *testing.T, l library) {
		shop, hq := startSites(t)
		t.Run("at one manager", func(t *testing.T) { checkUnchanged(t, l, shop, shop, "ORDERS") })
		t.Run("across a channel", func(t *testing.T) { checkUnchanged(t, l, shop, hq, "ORDERS@HQ") })
		t.Run("over TLS", func(t *testing.T) {
			d := l.connect(t, shop.anonymousOverTLS())
			d.do("sender Q")
			d.receiveFrom("Q", "")
			d.expect("send-sample long-data", "accepted")
			d.do("credit 1")
			d.expect("receive-sample long-data", "same")
			d.do("close")
			require.Zero(t, shop.Depth("Q"))
		})
	})
}

// checkUnchanged has the client compare each sample, and then compares the bytes, since decoders lose detail.
func checkUnchanged(t *testing.T, l library, from, to manager, address string) {
	in := newTap(t, from.plain)
	out := newTap(t, to.plain)
	sender := l.connect(t, anonymous(in.address))
	sender.do("sender " + address)
	receiver := l.connect(t, anonymous(out.address))
	receiver.receiveFrom("ORDERS", "")
	for _, sample := range samples {
		sender.expect("send-sample "+sample, "accepted")
		receiver.do("credit 1")
		receiver.expect("receive-sample "+sample, "same")
	}
	sender.do("close")
	receiver.do("close")
	require.Zero(t, to.Depth("ORDERS"))

	sent := lastingSections(in.fromClient.transferred())
	received := lastingSections(out.fromManager.transferred())
	require.GreaterOrEqual(t, len(sent), 4*len(samples))
	require.Len(t, received, len(sent))
	for i := range sent {
		require.True(t, bytes.Equal(sent[i], received[i]), "section %d was %.200x, and is %.200x",
			i, sent[i], received[i])
	}
}

// lastingSections splits messages into their sections, and leaves out those that are for one hop. The footers
// come last, since rhea writes each before its body, and the manager puts it where the standard says.
func lastingSections(messages []byte) [][]byte {
	var sections, footers [][]byte
	for len(messages) > 0 {
		section := messages[:valueLength(messages)]
		messages = messages[len(section):]
		switch section[valueLength(section[1:])] { // the descriptor's last byte
		case codeHeader, codeDeliveryAnnotations:
		case codeFooter:
			footers = append(footers, section)
		default:
			sections = append(sections, section)
		}
	}
	return append(sections, footers...)
}
