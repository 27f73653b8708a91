package web

import (
	"context"
	"io"
	"net/http"
	"net/url"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/bargemq/barge/ipc/wire"
)

// FuzzOptions takes those of a move, where an option that was given and ignored would move too much.
func FuzzOptions(f *testing.F) {
	for _, seed := range []string{
		"", `{"to": "Q", "count": 2, "reason": 2053}`, "\ufeff{\"id\": \"" + strings.Repeat("0a", 24) + `"}`, `{"id": ""}`, `{"type": 0}`, `{"count": -0}`, `{"count": "2"}`, `{"other": 1}`, "null", "{} {}",
	} {
		f.Add(seed)
	}
	visited := context.WithValue(f.Context(), visitKey{}, &visit{uploads: wire.NewBudget(f.TempDir())})
	f.Fuzz(func(t *testing.T, body string) {
		r := &http.Request{URL: new(url.URL), Body: io.NopCloser(strings.NewReader(body)), ContentLength: -1}
		options, err := readOptions[moveOptions](r.WithContext(visited))
		if err == nil {
			require.Equal(t, strings.Contains(body, ":"), options != moveOptions{})
			_, err = options.order()
		}
		require.NotEqual(t, wire.Failed, wire.ReasonOf(err), "%v has no reason", err)
	})
}

func FuzzQuery(f *testing.F) {
	for _, seed := range []string{"", "count=5", "count=101", "count=", "count=1&count=2", "other=1", "count=%", "count=1;"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		q := queryOf(&http.Request{URL: &url.URL{RawQuery: text}}, "count")
		if count := q.number("count", 0, 1, 100); q.err != nil {
			require.Equal(t, wire.BadOption, wire.ReasonOf(q.err))
		} else if strings.Trim(text, "&") != "" {
			require.True(t, 1 <= count && count <= 100, "it is read as %d", count)
		}
	})
}
