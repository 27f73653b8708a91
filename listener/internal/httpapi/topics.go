package httpapi

import (
	"net/http"
	"unicode/utf8"

	"github.com/bargemq/barge/ipc/admin"
	"github.com/bargemq/barge/ipc/wire"
	"github.com/bargemq/barge/listener/internal/httpcall"
)

// maxLimit is the highest that a caller may set on a list of subscriptions or topics.
const maxLimit = 100_000

// at has a queue's route serve the address that the name in the path stands for.
func at(addressOf func(name string) string, route http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		r.SetPathValue("name", addressOf(httpcall.NameIn(r)))
		route.ServeHTTP(w, r)
	})
}

func subscriptions(r *http.Request) ([]admin.SubscriptionStatus, error) {
	search, limit, err := listQuery(r, "search")
	if err != nil {
		return nil, err
	}
	filter := admin.Filter{Search: search, Limit: limit}
	return askAll[admin.SubscriptionStatus](r, admin.Request{Verb: admin.ListSubscriptions, Filter: filter})
}

func retained(r *http.Request) ([]admin.Retained, error) {
	pattern, limit, err := listQuery(r, "pattern")
	if err != nil {
		return nil, err
	}
	request := admin.Request{Verb: admin.ListRetained, Name: pattern, Filter: admin.Filter{Limit: limit}}
	return askAll[admin.Retained](r, request)
}

// listQuery reads a limit and one other parameter, both of which may be absent.
func listQuery(r *http.Request, parameter string) (text string, limit int, err error) {
	query := httpcall.QueryOf(r, parameter, "limit")
	limit = query.Number("limit", 0, 1, maxLimit)
	text = query.Get(parameter)
	if !utf8.ValidString(text) { // which would be changed on its way to qmgr
		return "", 0, wire.Errorf(wire.BadOption, "%s=%.64q is not valid: use UTF-8", parameter, text)
	}
	return text, limit, query.Err
}
