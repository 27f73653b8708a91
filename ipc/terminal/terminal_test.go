package terminal

import (
	"encoding/json"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestOnlyWhatCouldDriveATerminalIsEscaped(t *testing.T) {
	for text, want := range map[string]string{
		"\x1b]0;title\a":      `\x1b]0;title\a`,
		"\u009b2J \x9b2J":     `\u009b2J \x9b2J`,
		"a\u202eb\u2066c\x7f": `a\u202eb\u2066c\x7f`,
		"over\rwritten\b":     `over\rwritten\b`,
		"\U000e0041\u2028":    `\U000e0041\u2028`,
	} {
		require.Equal(t, want, Line(text))
		require.Equal(t, want, string(Text([]byte(text))))
	}
	const ordinary = "Zoë's \"crates\" \\ 箱 שלום \ufffd 👩\u200d🔧"
	require.Equal(t, ordinary, Line(ordinary))
	require.Equal(t, `a\tb\n`, Line("a\tb\n"))
	require.Equal(t, "a\tb\nc\n", string(Text([]byte("a\tb\r\nc\n"))))
}

func TestJSONKeepsItsValue(t *testing.T) {
	const value = "\x1b \x7f \u009b \u202e \U000e0041 \\\u0085"
	text, err := json.Marshal(value)
	require.NoError(t, err)
	require.Regexp(t, `\A[ -~]+\z`, string(JSON(text)))
	var decoded string
	require.NoError(t, json.Unmarshal(JSON(text), &decoded))
	require.Equal(t, value, decoded)
}
