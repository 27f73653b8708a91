package web

import (
	"fmt"
	"maps"
	"net/http"
	"strings"

	"github.com/bargemq/barge/ipc/wire"
	"github.com/bargemq/barge/listener/internal/console"
	"github.com/bargemq/barge/listener/internal/httpapi"
	"github.com/bargemq/barge/listener/internal/httpcall"
	"github.com/bargemq/barge/listener/internal/metrics"
	"github.com/bargemq/barge/listener/internal/mqadmin"
	"github.com/bargemq/barge/listener/internal/mqrest"
)

// table has every route. A test compares openapi.json with it.
func (s *Server) table() httpcall.Routes {
	routes := httpcall.Routes{
		"GET /healthz":             http.HandlerFunc(live),
		"GET /readyz":              http.HandlerFunc(s.ready),
		"GET " + webSocketPath:     httpcall.Handle(httpcall.PlainErrors, s.webSocket),
		"GET /api/v1/openapi.json": http.HandlerFunc(describeRoutes),
	}
	browsing := httpcall.NewTurns()
	maps.Copy(routes, httpapi.Routes(s.listener, browsing))
	maps.Copy(routes, mqrest.Routes(browsing))
	maps.Copy(routes, mqadmin.Routes(s.listener))
	maps.Copy(routes, console.Routes())
	maps.Copy(routes, metrics.Routes())
	return routes
}

func (s *Server) routes() http.Handler {
	mux := http.NewServeMux()
	for pattern, route := range s.table() {
		mux.Handle(pattern, route)
	}
	for _, prefix := range []string{httpapi.Prefix, mqrest.Prefix} {
		mux.Handle(prefix, noRoute(mux, prefix))
	}
	return mqrest.KeepTopics(mux)
}

// errorFormatOf returns the form in which the callers of a path read errors.
func errorFormatOf(path string) httpcall.ErrorFormat {
	if strings.HasPrefix(path, mqrest.Prefix) {
		return mqrest.WriteError
	}
	return httpcall.PlainErrors
}

// noRoute answers in JSON for whatever else is under a prefix.
func noRoute(mux *http.ServeMux, prefix string) http.Handler {
	return httpcall.Handle(errorFormatOf(prefix), func(w http.ResponseWriter, r *http.Request) error {
		var allowed []string
		for _, method := range []string{http.MethodGet, http.MethodHead, http.MethodPost, http.MethodDelete} {
			_, pattern := mux.Handler(&http.Request{Method: method, URL: r.URL})
			if pattern != prefix {
				allowed = append(allowed, method)
			}
		}
		if allowed == nil {
			return httpcall.Refuse(http.StatusNotFound, wire.BadOption, fmt.Sprintf(
				"there is no route %.300q: see /api/v1/openapi.json, and write a / in a name as %%2F",
				r.URL.EscapedPath()))
		}
		w.Header().Set("Allow", strings.Join(allowed, ", "))
		return httpcall.Refuse(http.StatusMethodNotAllowed, wire.BadOption,
			fmt.Sprintf("this route has no %.32s: use %s", r.Method, strings.Join(allowed, " or ")))
	})
}
