package listener

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/bargemq/barge/config"
	"github.com/bargemq/barge/ipc/wire"
)

func TestNoTwoProtocolsBeginAlike(t *testing.T) {
	for first := range 256 {
		var claims []config.Protocol
		if first == tlsRecord {
			claims = append(claims, "tls")
		}
		for _, p := range protocols {
			if p.begins(byte(first)) {
				claims = append(claims, p.name)
			}
		}
		require.LessOrEqual(t, len(claims), 1, "byte %#x begins %v", first, claims)
	}
}

func TestACallerIsRecognisedByItsFirstByte(t *testing.T) {
	const unknown = 0xff
	for _, c := range []struct {
		spoken []config.Protocol
		first  byte
		want   config.Protocol
	}{
		{[]config.Protocol{config.HTTP, config.Classic}, 'G', config.HTTP},
		{[]config.Protocol{config.HTTP, config.Classic}, 'C', config.Classic},
		{[]config.Protocol{config.HTTP}, 'C', config.STOMP},
		{[]config.Protocol{config.HTTP}, unknown, config.Native},
		{[]config.Protocol{config.Classic}, unknown, config.Classic},
		{[]config.Protocol{config.Classic}, wire.Magic[0], config.Native},
	} {
		l := &listener{def: config.Listener{Protocols: c.spoken}}
		require.Equal(t, c.want, l.recognise(c.first).name, "%#x on a listener of %v", c.first, c.spoken)
	}
}
