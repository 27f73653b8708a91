// Package httpapi is Barge's own JSON routes, under /api/v1: sign-ins, status, queues,
// subscriptions, topics, their messages, channels, sites and traces. The console is its main caller.
package httpapi

import (
	"net/http"

	"github.com/bargemq/barge/config"
	"github.com/bargemq/barge/internal/topic"
	"github.com/bargemq/barge/ipc/admin"
	"github.com/bargemq/barge/listener/internal/httpcall"
)

// Prefix begins the path of every route.
const Prefix = "/api/"

type api struct {
	listener string
	browsing httpcall.Turns // for reading pages of messages
	sending  httpcall.Turns // for long pages that wait for their callers to read them
}

// Routes returns those of the named listener, which read messages in the turns given.
func Routes(listener string, browsing httpcall.Turns) httpcall.Routes {
	a := &api{listener: listener, browsing: browsing, sending: httpcall.NewTurns()}
	browse := httpcall.Handle(httpcall.PlainErrors, a.messages)
	body := httpcall.HandleTransfer(httpcall.PlainErrors, a.body)
	store := httpcall.HandleTransfer(httpcall.PlainErrors, put)
	return httpcall.Routes{
		"GET /api/v1/session":    show[admin.Identity](admin.WhoAmI),
		"POST /api/v1/session":   answer(a.signIn),
		"DELETE /api/v1/session": httpcall.Handle(httpcall.PlainErrors, a.signOut),

		"GET /api/v1/session/queues":        list[admin.QueueRights](admin.ListRights),
		"GET /api/v1/session/queues/{name}": show[admin.QueueRights](admin.ShowRights),

		"GET /api/v1/status":    answer(status),
		"GET /api/v1/manager":   show[config.Manager](admin.ShowManager),
		"GET /api/v1/listeners": list[config.Listener](admin.ListListeners),

		"GET /api/v1/queues":                           list[admin.QueueStatus](admin.ListQueues),
		"GET /api/v1/queues/{name}":                    show[admin.QueueStatus](admin.ShowQueue),
		"GET /api/v1/queues/{name}/messages":           browse,
		"POST /api/v1/queues/{name}/messages":          store,
		"GET /api/v1/queues/{name}/messages/{id}/body": body,
		"GET /api/v1/queues/{name}/causes":             answer(a.causes),
		"POST /api/v1/queues/{name}/move":              answer(move),

		"GET /api/v1/subscriptions":                           answer(subscriptions),
		"GET /api/v1/subscriptions/{name}":                    show[admin.SubscriptionStatus](admin.ShowSubscription),
		"GET /api/v1/subscriptions/{name}/messages":           at(topic.SubscriptionAddress, browse),
		"GET /api/v1/subscriptions/{name}/messages/{id}/body": at(topic.SubscriptionAddress, body),
		"GET /api/v1/topics":                                  answer(retained),
		"POST /api/v1/topics/{name}/messages":                 at(topic.Address, store),

		"GET /api/v1/channels":                 list[admin.ChannelStatus](admin.ListChannels),
		"GET /api/v1/channels/{name}":          show[admin.ChannelStatus](admin.ShowChannel),
		"POST /api/v1/channels/{name}/start":   controlChannel(admin.StartChannel),
		"POST /api/v1/channels/{name}/stop":    controlChannel(admin.StopChannel),
		"POST /api/v1/channels/{name}/restart": controlChannel(admin.RestartChannel),
		"POST /api/v1/channels/{name}/ping":    show[admin.Pong](admin.PingChannel),

		"GET /api/v1/sites":        list[admin.SiteStatus](admin.ListSites),
		"GET /api/v1/sites/{name}": show[admin.SiteStatus](admin.ShowSite),
		"GET /api/v1/trace":        answer(trace),
	}
}

// answer makes a route of a function whose result is sent as JSON.
func answer[T any](route func(*http.Request) (T, error)) http.Handler {
	return httpcall.Handle(httpcall.PlainErrors, func(w http.ResponseWriter, r *http.Request) error {
		result, err := route(r)
		if err == nil {
			httpcall.WriteJSON(w, http.StatusOK, result)
		}
		return err
	})
}
