package web

import (
	"net/http"

	"github.com/bargemq/barge/ipc/admin"
)

const maxBrowsing = 4

func (s *Server) routes() http.Handler {
	mux := http.NewServeMux()
	for pattern, route := range map[string]http.Handler{
		"GET /healthz": http.HandlerFunc(live),
		"GET /readyz":  http.HandlerFunc(s.ready),
		"GET /metrics": handle(metrics),

		"GET /api/v1/queues": list[admin.QueueStatus](admin.ListQueues),
	} {
		mux.Handle(pattern, route)
	}
	return mux
}

func list[T any](verb admin.Verb) http.Handler {
	return answer(func(r *http.Request) ([]T, error) { return ask[T](r, admin.Request{Verb: verb}) })
}
