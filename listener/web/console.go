package web

import (
	"cmp"
	"embed"
	"net/http"
	"path"
	"strings"
)

//go:embed console
var console embed.FS

// contentTypes does not depend on the host's own table, where a wrong entry would break the page.
var contentTypes = map[string]string{
	".html": "text/html; charset=utf-8", ".css": "text/css; charset=utf-8", ".js": "text/javascript; charset=utf-8", ".svg": "image/svg+xml",
}

// consoleFiles are the same for everyone, and say nothing of the manager.
func consoleFiles() http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		name := cmp.Or(strings.TrimPrefix(r.URL.Path, "/"), "console/index.html")
		content, err := console.ReadFile(name)
		if err != nil {
			http.NotFound(w, r)
			return
		}
		w.Header().Set("Content-Type", contentTypes[path.Ext(name)])
		_, _ = w.Write(content) // the caller has gone
	})
}
