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
