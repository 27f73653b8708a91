package web

import (
	"fmt"
	"net/http"
	"strings"

	"github.com/bargemq/barge/client"
	"github.com/bargemq/barge/config"
	"github.com/bargemq/barge/ipc/admin"
	"github.com/bargemq/barge/ipc/wire"
)

const restQueue = restPrefix + "rest/{version}/messaging/qmgr/{manager}/queue/{name}"

// table has every route. A test holds openapi.json to it.
func (s *Server) table() map[string]http.Handler {
	api := &rest{server: s, leaving: map[client.ID]int{}}
	return map[string]http.Handler{
		"GET /healthz": http.HandlerFunc(live),
		"GET /readyz":  http.HandlerFunc(s.ready),
		"GET /metrics": handle(metrics),

		"GET " + webSocketPath: handle(s.webSocket),

		"GET /{$}":      consoleFiles(),
		"GET /console/": consoleFiles(),

		"GET /api/v1/openapi.json": http.HandlerFunc(describeRoutes),

		"GET /api/v1/session":    show[admin.Identity](admin.WhoAmI),
		"POST /api/v1/session":   answer(s.signIn),
		"DELETE /api/v1/session": handle(s.signOut),

		"GET /api/v1/status":    answer(status),
		"GET /api/v1/manager":   show[config.Manager](admin.ShowManager),
		"GET /api/v1/listeners": list[config.Listener](admin.ListListeners),

		"GET /api/v1/queues":                           list[admin.QueueStatus](admin.ListQueues),
		"GET /api/v1/queues/{name}":                    show[admin.QueueStatus](admin.ShowQueue),
		"GET /api/v1/queues/{name}/messages":           handle(s.messages),
		"GET /api/v1/queues/{name}/messages/{id}/body": paced(s.body),
		"POST /api/v1/queues/{name}/move":              answer(move),

		"GET /api/v1/channels":                 list[admin.ChannelStatus](admin.ListChannels),
		"GET /api/v1/channels/{name}":          show[admin.ChannelStatus](admin.ShowChannel),
		"POST /api/v1/channels/{name}/start":   controlChannel(admin.StartChannel),
		"POST /api/v1/channels/{name}/stop":    controlChannel(admin.StopChannel),
		"POST /api/v1/channels/{name}/restart": controlChannel(admin.RestartChannel),
		"POST /api/v1/channels/{name}/ping":    show[admin.Pong](admin.PingChannel),

		"POST " + restQueue + "/message":    restRoute(put),
		"GET " + restQueue + "/message":     restRoute(api.browse),
		"DELETE " + restQueue + "/message":  restRoute(api.take),
		"GET " + restQueue + "/messagelist": restRoute(api.list),
	}
}

func (s *Server) routes() http.Handler {
	mux := http.NewServeMux()
	for pattern, route := range s.table() {
		mux.Handle(pattern, route)
	}
	for _, prefix := range []string{"/api/", restPrefix} {
		mux.Handle(prefix, noRoute(mux, prefix))
	}
	return mux
}

// noRoute answers in JSON for whatever else is under a prefix.
func noRoute(mux *http.ServeMux, prefix string) http.Handler {
	return handle(func(w http.ResponseWriter, r *http.Request) error {
		var allowed []string
		for _, method := range []string{http.MethodGet, http.MethodHead, http.MethodPost, http.MethodDelete} {
			if _, pattern := mux.Handler(&http.Request{Method: method, URL: r.URL}); pattern != prefix {
				allowed = append(allowed, method)
			}
		}
		if allowed == nil {
			return refusal{http.StatusNotFound, wire.BadOption, fmt.Sprintf("there is no route %.300q: see /api/v1/openapi.json, and write a / in a name as %%2F", r.URL.EscapedPath())}
		}
		w.Header().Set("Allow", strings.Join(allowed, ", "))
		return refusal{http.StatusMethodNotAllowed, wire.BadOption, fmt.Sprintf("this route has no %.32s: use %s", r.Method, strings.Join(allowed, " or "))}
	})
}
