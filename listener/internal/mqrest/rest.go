// Package mqrest is IBM MQ's messaging REST API, versions 1 to 3: a put, a publish, a browse,
// a list and a destructive get, with IBM's headers and its form of errors.
package mqrest

import (
	"cmp"
	"math"
	"net/http"
	"strings"
	"sync"

	"github.com/bargemq/barge/client"
	"github.com/bargemq/barge/ipc/wire"
	"github.com/bargemq/barge/listener/internal/gateway"
	"github.com/bargemq/barge/listener/internal/httpcall"
)

// Prefix begins the path of every route.
const Prefix = "/ibmmq/"

const (
	managerPath = Prefix + "rest/{version}/messaging/qmgr/{manager}"
	queuePath   = managerPath + "/queue/{name}"
	csrfHeader  = "ibm-mq-rest-csrf-token"
)

type api struct {
	browsing httpcall.Turns

	mu sync.Mutex
	// leaving counts messages that a caller may have, and whose removal is not yet on disk.
	leaving map[client.ID]int
	// finishing counts, by queue, the requests that have written all of a message and have yet to remove it.
	finishing map[string]int
}

// Routes returns the API's, which read messages in the turns given.
func Routes(browsing httpcall.Turns) httpcall.Routes {
	a := &api{browsing: browsing, leaving: map[client.ID]int{}, finishing: map[string]int{}}
	return httpcall.Routes{
		"POST " + queuePath + "/message":    handle(put),
		"GET " + queuePath + "/message":     handle(a.browse),
		"DELETE " + queuePath + "/message":  handle(a.take),
		"GET " + queuePath + "/messagelist": handle(a.list),

		"POST " + topicsPath + "{topic}/message": handle(publish),
		"POST " + topicsPath + "{levels...}":     handle(publishToLevels),
	}
}

// A call is a request whose caller has been let in.
type call struct {
	*httpcall.Transfer
	dialect
	conn  gateway.Conn
	queue string
}

func handle(route func(call) error) http.Handler {
	return httpcall.HandleTransfer(WriteError, func(t *httpcall.Transfer) error {
		r := t.Request
		if err := cmp.Or(CheckVersion(r), CheckCSRF(r)); err != nil {
			return err
		}
		d := dialect(r.PathValue("version"))
		return httpcall.WithMessages(r, func(conn gateway.Conn) error {
			manager := r.PathValue("manager")
			if manager != conn.Manager() {
				return wire.Errorf(wire.NotThisManager, "this is manager %s, not %.64q: "+
					"use that name, and QUEUE@MANAGER to put to a queue elsewhere", conn.Manager(), manager)
			}
			t.Header()["ibm-mq-resolved-qmgr"] = []string{conn.Manager()}
			return route(call{Transfer: t, dialect: d, conn: conn, queue: httpcall.NameIn(r)})
		})
	})
}

// CheckVersion refuses a request whose path has a version that there is not.
func CheckVersion(r *http.Request) error {
	d := dialect(r.PathValue("version"))
	if d != v1 && d != v2 && d != v3 {
		return httpcall.Refuse(http.StatusNotFound, wire.BadOption,
			"there is no such version of the API: use v1, v2 or v3")
	}
	return nil
}

// CheckCSRF refuses a request that could change something, unless it has the header for that.
func CheckCSRF(r *http.Request) error {
	changes := r.Method == http.MethodPost || r.Method == http.MethodDelete
	if changes && r.Header.Values(csrfHeader) == nil {
		return httpcall.Refuse(http.StatusForbidden, wire.NotAuthorised,
			"the request has no "+csrfHeader+" header: add one, with any value")
	}
	return nil
}

func put(c call) error { return putTo(c, c.queue) }

func putTo(c call, address string) error {
	r := c.Request
	if r.URL.RawQuery != "" {
		return wire.Errorf(wire.BadOption, "a put takes no query: give its options as ibm-mq-md- headers")
	}
	coding := r.Header.Get("Content-Encoding")
	if coding != "" && !strings.EqualFold(coding, "identity") {
		return httpcall.Refuse(http.StatusUnsupportedMediaType, wire.BadOption,
			"a body is stored as it comes, and not decoded: leave out Content-Encoding")
	}
	m, err := c.parseDescriptor(r.Header)
	if err != nil {
		return err
	}
	var duplicates, unheard int
	length := int(min(r.ContentLength, math.MaxInt32))
	id, err := c.conn.Store(r.Context(), address, m, c.Transfer, length,
		client.CountDuplicates(&duplicates), client.CountUnheard(&unheard))
	if err != nil {
		return err
	}
	if duplicates > 0 {
		httpcall.MarkRepeat(c)
	}
	if unheard > 0 {
		c.Header()["barge-unheard"] = []string{"true"}
	}
	c.Header()[messageIDHeader] = []string{c.hex(id[:])}
	c.WriteHeader(http.StatusCreated)
	return nil
}
