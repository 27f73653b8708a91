package mqsc

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func FuzzParameterIsOneKeyword(f *testing.F) {
	f.Add("descr", "a') REPLACE DESCR('b")
	f.Add("where", "DESCR EQ 'a') PURGE X('")
	f.Add("usage", "xmitq")
	f.Add("replace", "no")
	f.Add("a b", "")
	f.Fuzz(func(t *testing.T, keyword, value string) {
		parameter, err := Parameter(keyword, value)
		if err != nil {
			return
		}
		c, _ := parse(Statement{Text: "DEFINE QLOCAL(A) " + parameter})
		require.LessOrEqual(t, len(c.order), 1, parameter)
	})
}
