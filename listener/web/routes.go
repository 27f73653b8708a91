package web

import (
	"net/http"

	"github.com/bargemq/barge/config"
	"github.com/bargemq/barge/ipc/admin"
)

func (s *Server) routes() http.Handler {
	mux := http.NewServeMux()
	for pattern, route := range map[string]http.Handler{
		"GET /healthz": http.HandlerFunc(live),
		"GET /readyz":  http.HandlerFunc(s.ready),
		"GET /metrics": handle(metrics),

		"GET /{$}":      consoleFiles(),
		"GET /console/": consoleFiles(),

		"GET /api/v1/session":    show[admin.Identity](admin.WhoAmI),
		"POST /api/v1/session":   answer(s.signIn),
		"DELETE /api/v1/session": handle(s.signOut),

		"GET /api/v1/status":    answer(status),
		"GET /api/v1/manager":   show[config.Manager](admin.ShowManager),
		"GET /api/v1/listeners": list[config.Listener](admin.ListListeners),

		"GET /api/v1/queues":                           list[admin.QueueStatus](admin.ListQueues),
		"GET /api/v1/queues/{name}":                    show[admin.QueueStatus](admin.ShowQueue),
		"GET /api/v1/queues/{name}/messages":           handle(s.messages),
		"GET /api/v1/queues/{name}/messages/{id}/body": handle(s.body),
		"POST /api/v1/queues/{name}/move":              answer(move),

		"GET /api/v1/channels":                 list[admin.ChannelStatus](admin.ListChannels),
		"GET /api/v1/channels/{name}":          show[admin.ChannelStatus](admin.ShowChannel),
		"POST /api/v1/channels/{name}/start":   controlChannel(admin.StartChannel),
		"POST /api/v1/channels/{name}/stop":    controlChannel(admin.StopChannel),
		"POST /api/v1/channels/{name}/restart": controlChannel(admin.RestartChannel),
		"POST /api/v1/channels/{name}/ping":    show[admin.Pong](admin.PingChannel),
	} {
		mux.Handle(pattern, route)
	}
	return mux
}
