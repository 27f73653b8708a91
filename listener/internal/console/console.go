// Package console serves the files of the web console, which are in static and have no build step.
// They are the same for everyone: the page learns of the manager from the JSON routes.
package console

import (
	"embed"
	"net/http"
	"path"
	"strings"
)

//go:embed static
var files embed.FS

// contentTypes does not depend on the host's own table, where a wrong entry would break the page.
var contentTypes = map[string]string{
	".html": "text/html; charset=utf-8",
	".css":  "text/css; charset=utf-8",
	".js":   "text/javascript; charset=utf-8",
	".svg":  "image/svg+xml",
}

// Routes returns the page's, and that of the files that it loads.
func Routes() map[string]http.Handler {
	return map[string]http.Handler{
		"GET /{$}":      http.HandlerFunc(serve),
		"GET /console/": http.HandlerFunc(serve),
	}
}

func serve(w http.ResponseWriter, r *http.Request) {
	name, found := strings.CutPrefix(r.URL.Path, "/console/")
	if !found {
		name = "index.html"
	}
	content, err := files.ReadFile("static/" + name)
	if err != nil {
		http.NotFound(w, r)
		return
	}
	w.Header().Set("Content-Type", contentTypes[path.Ext(name)])
	_, _ = w.Write(content) // it fails only if the caller has gone
}
