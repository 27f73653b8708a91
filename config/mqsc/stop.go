package mqsc

import (
	"fmt"

	"github.com/bargemq/barge/config"
	"github.com/bargemq/barge/ipc/admin"
)

// An Ending names instances of a channel that are to end, though the channel may be used again at once.
type Ending struct {
	Channel     string
	Connections []uint64 // those of a SVRCONN
	Partners    []string // those of a channel that has several
	Rest        bool     // an on-demand channel is to wait for its next message
	Now         bool     // without finishing any batch
}

// An Ender is a Manager that can carry out an Ending.
type Ender interface {
	End(Ending) error
}

func (c command) namesInstances() bool { return c.has("CONNAME") || c.has("QMNAME") }

// deactivates tells a STOP CHANNEL that is not to leave its channel stopped.
func (c command) deactivates() bool {
	return c.verb == "STOP" && (c.namesInstances() || c.given["STATUS"] == "INACTIVE")
}

var stopChoices = map[string]string{"MODE": "QUIESCE FORCE TERMINATE", "STATUS": "STOPPED INACTIVE"}

func checkStop(c command) error {
	for _, keyword := range c.order {
		value := c.given[keyword]
		if choices := stopChoices[keyword]; choices != "" && !among(choices, value) {
			return errNotAmong(keyword, value, choices)
		}
		if among("CONNAME QMNAME", keyword) && value == "" {
			return syntaxError("%s has no value: give one, or leave it out to stop the whole channel", keyword)
		}
	}
	if c.namesInstances() && c.given["STATUS"] == "STOPPED" {
		return syntaxError("STATUS(STOPPED) is for a whole channel: leave out either it, or CONNAME and QMNAME")
	}
	return nil
}

// deactivate ends the instances that a STOP CHANNEL names, or all of them.
func (r runner) deactivate(c command, o object, now bool) (changed admin.Changed, err error) {
	var def config.Channel
	var found []instance
	r.View(func(v View) {
		def = v.Catalog.Channels[o.name]
		found = v.instances(c)
	})
	ending := Ending{Channel: o.name, Now: now}
	for _, i := range found {
		switch {
		case i.attributes["STATUS"] == string(admin.Stopped):
		case o.typ == "SVRCONN":
			ending.Connections = append(ending.Connections, i.connection)
		default:
			ending.Partners = append(ending.Partners, i.attributes["RQMNAME"])
		}
	}
	some := c.namesInstances()
	switch {
	case some && def.Shared:
		return changed, unsupported("way to stop part of shared channel %s: stop the site's own channel", o.name)
	case some && len(ending.Connections)+len(ending.Partners) == 0:
		return changed, errNotActive(c)
	case o.typ == "SVRCONN":
		return r.deactivateClients(o, ending, some)
	case def.OnDemand:
		return changed, r.end(Ending{Channel: o.name, Rest: true, Now: now})
	case def.Address != "": // which would dial again at once
		changed, err = r.Do(admin.Request{Verb: admin.StopChannel, Name: o.name, Now: now})
		changed.Warnings = append(changed.Warnings, fmt.Sprintf("channel %s dials whenever it may, "+
			"so it is left STOPPED until START CHANNEL", o.name))
		return changed, err
	case some && def.Type == config.Receiver:
		return changed, r.end(ending)
	}
	return r.Do(admin.Request{Verb: admin.RestartChannel, Name: o.name, Now: now}) // to wait for its partner
}

func (r runner) deactivateClients(o object, ending Ending, some bool) (changed admin.Changed, err error) {
	if !some && o.attributes["STATUS"] != "" {
		return r.Edit(func(d Draft) {
			d.source = config.FromCommand
			d.switchClients(o, false)
		})
	}
	return changed, r.end(ending)
}

func (r runner) end(ending Ending) error {
	ender, can := r.Manager.(Ender)
	if !can {
		return unsupported("way to end the instances of channel %s here", ending.Channel)
	}
	return ender.End(ending)
}

func errNotActive(c command) error {
	if c.given["IGNSTATE"] == "YES" {
		return nil
	}
	return failure{Failed, "AMQ9533W", fmt.Sprintf("Channel '%s' is not currently active with that CONNAME or QMNAME: "+
		"DISPLAY CHSTATUS shows its instances", c.name)}
}
