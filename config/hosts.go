package config

import (
	"fmt"
	"regexp"
	"slices"
)

var hostName = regexp.MustCompile(`^[\w-]+(\.[\w-]+)*\.?$`)

func (v *validator) hosts(l Listener) {
	v.refuse(len(l.Hosts) > 0 && !slices.Contains(l.Protocols, HTTP), "hosts", `is only for a listener with "http" among its protocols`)
	v.refuse(len(l.Hosts) > maxAllowed, "hosts", fmt.Sprintf("has over %d names: list fewer", maxAllowed))
	for _, host := range l.Hosts {
		if len(host) > maxText || !hostName.MatchString(host) {
			v.check("hosts", fmt.Errorf("%.64q is not a host's name: give one such as mq.example.com, with no scheme, port or *", host))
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
			v.check("origins", fmt.Errorf("%.64q is not an origin: give one such as https://shop.example.com, with no path, last / or *", origin))
		}
	}
}
