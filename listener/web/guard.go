package web

import (
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"os"
	"strings"

	"github.com/bargemq/barge/config"
	"github.com/bargemq/barge/ipc/control"
	"github.com/bargemq/barge/ipc/wire"
	"github.com/bargemq/barge/listener/internal/httpcall"
)

// policy lets a page use only this listener's own files, and turn no text into markup.
const policy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
	"base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'"

// guard stands before every route. A browser lends any page that it shows its
// place on the network, its certificate and a password that it has kept.
func (s *Server) guard(routes http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		h := w.Header()
		h.Set("Content-Security-Policy", policy)
		h.Set("X-Content-Type-Options", "nosniff")
		h.Set("Referrer-Policy", "same-origin")
		h.Set("Cross-Origin-Resource-Policy", "same-origin")
		h.Set("Cross-Origin-Opener-Policy", "same-origin")
		h.Set("Cache-Control", "no-store")
		err := s.checkHost(r)
		if err == nil && r.URL.Path == webSocketPath {
			err = s.checkWebSocket(r)
		} else if err == nil {
			err = checkOrigin(r)
		}
		if err != nil {
			s.gateway.Refusals.Note(control.Source(r.RemoteAddr), "", r.RemoteAddr, err)
			httpcall.Fail(w, r, errorFormatOf(r.URL.Path), err)
			return
		}
		routes.ServeHTTP(w, r)
	})
}

func knownHosts(def config.Listener) map[string]bool {
	machine, _ := os.Hostname()
	bound, _, _ := net.SplitHostPort(def.Address)
	known := map[string]bool{}
	for _, name := range append([]string{"localhost", machine, bound}, def.Hosts...) {
		known[plainHost(name)] = true
	}
	return known
}

func plainHost(name string) string { return strings.ToLower(strings.TrimSuffix(name, ".")) }

// checkHost stops DNS rebinding, in which a stranger's name is pointed at this
// address. A bare address cannot be. Any port will do, since a tunnel changes it.
func (s *Server) checkHost(r *http.Request) error {
	host := plainHost((&url.URL{Host: r.Host}).Hostname())
	if _, err := netip.ParseAddr(host); err == nil || host == "" || s.hosts[host] {
		return nil
	}
	return httpcall.Refuse(http.StatusMisdirectedRequest, wire.NotAuthorised,
		fmt.Sprintf("this listener is not known as %.255q: use its IP address, or add the name to its hosts", host))
}

// checkOrigin refuses whatever a page from elsewhere asks for, but a link to the console.
func checkOrigin(r *http.Request) error {
	origin, site := r.Header.Get("Origin"), r.Header.Get("Sec-Fetch-Site")
	_, originHost, _ := strings.Cut(origin, "://")
	switch {
	case site == "same-origin": // even through a proxy that changes Host
		return nil
	case (site == "" || site == "none") && (origin == "" || originHost != "" && strings.EqualFold(originHost, r.Host)):
		return nil
	case r.Method == http.MethodGet && r.URL.Path == "/" && r.Header.Get("Sec-Fetch-Dest") == "document":
		return nil
	}
	return httpcall.Refuse(http.StatusForbidden, wire.NotAuthorised,
		"the request comes from a page of another site: open the console at this listener's own address")
}
