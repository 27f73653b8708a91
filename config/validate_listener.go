package config

import (
	"fmt"
	"regexp"
	"slices"

	"github.com/bargemq/barge/config/internal/names"
	"github.com/bargemq/barge/config/internal/suggest"
)

func (v *validator) listener(l Listener) {
	v.check("name", CheckName(l.Name))
	v.check("address", CheckHostPort(l.Address))
	v.optional("user", l.User, names.CheckText)
	v.check("allow", l.Allow.check())
	v.refuse(len(l.Protocols) == 0, "protocols", `is empty: use ["barge"]`)
	for _, protocol := range l.Protocols {
		v.check("protocols", suggest.OneOf(protocol, Native, Classic, HTTP, STOMP, AMQP))
	}
	v.hosts(l)
	v.origins(l)
	v.certificates(l.Certificates)
	v.refuse(l.LoginRequired && (l.User != "" || slices.Contains(l.Protocols, Classic)), "login_required",
		"leaves no caller to be its user, or to speak the classic protocol: keep one or the other")
	v.refuse(l.Secure() && slices.Contains(l.Protocols, Classic), "protocols",
		"the classic protocol has no TLS: give it a listener of its own")
	if l.ClassicLayout != "" {
		v.check("classic_layout", suggest.OneOf(l.ClassicLayout, Layout64, Layout32Little, Layout32Big))
		v.refuse(!slices.Contains(l.Protocols, Classic), "classic_layout",
			`is only for a listener with "classic" among its protocols`)
	}
}

var hostName = regexp.MustCompile(`^[\w-]+(\.[\w-]+)*\.?$`)

func (v *validator) hosts(l Listener) {
	v.refuse(len(l.Hosts) > 0 && !slices.Contains(l.Protocols, HTTP), "hosts",
		`is only for a listener with "http" among its protocols`)
	v.refuse(len(l.Hosts) > maxAllowed, "hosts", fmt.Sprintf("has over %d names: list fewer", maxAllowed))
	for _, host := range l.Hosts {
		if len(host) > maxText || !hostName.MatchString(host) {
			v.check("hosts", fmt.Errorf(
				"%.64q is not a host's name: give one such as mq.example.com, with no scheme, port or *", host))
		}
	}
}

var webOrigin = regexp.MustCompile(`^https?://([\w-]+(\.[\w-]+)*|\[[\da-fA-F:.]+\])(:\d{1,5})?$`)

func (v *validator) origins(l Listener) {
	v.refuse(len(l.Origins) > 0 && (!slices.Contains(l.Protocols, HTTP) || !slices.Contains(l.Protocols, STOMP)),
		"origins", `is only for a listener with both "stomp" and "http" among its protocols`)
	v.refuse(len(l.Origins) > maxAllowed, "origins", fmt.Sprintf("has over %d sites: list fewer", maxAllowed))
	for _, origin := range l.Origins {
		if len(origin) > maxText || !webOrigin.MatchString(origin) {
			v.check("origins", fmt.Errorf(
				"%.64q is not an origin: give one such as https://shop.example.com, with no path, last / or *", origin))
		}
	}
}
