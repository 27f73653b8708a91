package mqrest

import (
	"net/http"
	"path"
	"strings"

	"github.com/bargemq/barge/client"
	"github.com/bargemq/barge/ipc/wire"
	"github.com/bargemq/barge/listener/internal/httpcall"
)

const (
	topicsPath    = managerPath + "/topic/"
	messageSuffix = "/message"
)

// publish takes a topic that is one segment of the path, with %2F for any slash.
func publish(c call) error { return putTo(c, client.Topic(c.Request.PathValue("topic"))) }

// publishToLevels takes a topic whose slashes are the path's. No pattern can match what follows those.
func publishToLevels(c call) error {
	name, found := strings.CutSuffix(c.Request.PathValue("levels"), messageSuffix)
	if !found || !strings.HasSuffix(c.Request.URL.EscapedPath(), messageSuffix) {
		return httpcall.Refuse(http.StatusNotFound, wire.BadOption, "there is no such route: use topic/TOPIC/message")
	}
	return putTo(c, client.Topic(name))
}

// KeepTopics refuses a path that a ServeMux would tidy, since its redirect would lead to another topic.
func KeepTopics(mux http.Handler) http.Handler {
	refuse := httpcall.Handle(WriteError, func(http.ResponseWriter, *http.Request) error {
		return wire.Errorf(wire.BadTopic,
			"the path has a level that is empty, . or ..: write the topic's slashes as %%2F")
	})
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if isUntidyTopic(r) {
			refuse.ServeHTTP(w, r)
			return
		}
		mux.ServeHTTP(w, r)
	})
}

func isUntidyTopic(r *http.Request) bool {
	if !strings.HasPrefix(r.URL.Path, Prefix) || !strings.Contains(r.URL.Path, "/topic/") {
		return false
	}
	written := r.URL.EscapedPath()
	return strings.HasSuffix(written, messageSuffix) && path.Clean(written) != written
}
