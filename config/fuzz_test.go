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
