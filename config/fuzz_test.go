package config

import (
	"bytes"
	"testing"
	"unicode/utf8"

	"github.com/stretchr/testify/require"
)

func FuzzAddress(f *testing.F) {
	for _, seed := range []string{"Q", "shop:orders@HQ", "A/B%C@", "@", ":"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if address, err := ParseAddress(text); err == nil {
			again, err := ParseAddress(address.String())
			require.NoError(t, err)
			require.Equal(t, address, again)
		}
	})
}

func FuzzText(f *testing.F) {
	for _, seed := range []string{"plain\r\n", "\xef\xbb\xbfmarked", "\xff\xfea\x00\n\x00", "\x00a\x00b", "caf\xe9"} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		if text, err := DecodeText(bytes.NewReader(data), "f"); err == nil {
			require.True(t, utf8.ValidString(text))
		}
	})
}

// FuzzSetting covers the parser of each kind of value, as a command would reach it.
func FuzzSetting(f *testing.F) {
	for key, value := range map[string]string{
		"max_length": "64KiB", "warn_age": "10m", "key": "0x54494c4c", "mode": "0660", "ftok_id": "T", "forward_types": "1,2", "type": "kernel",
		"allow": "10.1.0.0/16", "address": "hq:1414,[::1]", "peers": `CN=till*,O=Shop\, Ltd`, "protocols": "stomp", "origins": "https://shop.example",
	} {
		f.Add(key, value)
	}
	f.Fuzz(func(t *testing.T, key, value string) {
		c, settings := NewCatalog(), []Setting{{Key: key, Values: []string{value}}}
		q, channel, l := NewQueue("Q", FromCommand), NewChannel("C", FromCommand), NewListener("L", FromCommand)
		_, _, _ = Set(&q, settings), Set(&channel, settings), Set(&l, settings) // most keys belong to just one
		c.Manager, c.Queues[q.Name], c.Channels[channel.Name], c.Listeners[l.Name] = NewManager("QM1"), q, channel, l
		if c.Imply(); c.Validate() != nil {
			require.ErrorAs(t, c.Validate(), new(Problems))
		}
	})
}
