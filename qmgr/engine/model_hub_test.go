package engine_test

import (
	"maps"
	"slices"
	"strings"

	"github.com/bargemq/barge/config"
)

// A plainHub is the model of fan-out, subscriptions, retained messages and superseding. It shares nothing.
type plainHub struct {
	lists         map[string]*plainList // by the address at which each is read
	retained      *plainList
	subscriptions map[string]config.Subscription
	dropped       int64 // since the last restart
	met           map[string]int
}

type plainList struct {
	entries               []*plainEntry
	limit                 int // or 0
	dropsOldest, inMemory bool
}

// A plainContent is what was put.
type plainContent struct {
	name, topic, key   string
	cargo              uint32 // its checksum
	persistent, retain bool
}

// A plainEntry is a message on one list.
type plainEntry struct {
	plainContent
	list                       *plainList
	destination                string
	label                      string // what it is the latest of, if anything
	uncommitted, held, skipped bool
}

func newPlainHub(met map[string]int) plainHub {
	return plainHub{
		lists:    map[string]*plainList{"A1": {}, "A2": {}, "B1": {}, "LOCAL": {}},
		retained: &plainList{}, subscriptions: map[string]config.Subscription{}, met: met,
	}
}

func (h *plainHub) count(event string, happened bool) bool {
	if happened {
		h.met[event]++
	}
	return happened
}

func (e *plainEntry) remove() {
	e.list.entries = slices.DeleteFunc(e.list.entries, func(other *plainEntry) bool { return other == e })
}

func (l *plainList) atRest() []*plainEntry {
	return slices.DeleteFunc(slices.Clone(l.entries), func(e *plainEntry) bool { return e.uncommitted || e.held })
}

func (e *plainEntry) hasLabelOf(other *plainEntry) bool {
	return e.label != "" && e.label == other.label
}

// supersede reports whether any was outdated.
func (l *plainList) supersede() (some bool) {
	all := l.atRest()
	for i, e := range all {
		if slices.ContainsFunc(all[i+1:], e.hasLabelOf) {
			e.remove()
			some = true
		}
	}
	return some
}

func (h *plainHub) matching(topic string) (defs []config.Subscription) {
	for _, name := range slices.Sorted(maps.Keys(h.subscriptions)) {
		if def := h.subscriptions[name]; slices.Contains(hubPatterns[def.Topic], topic) {
			defs = append(defs, def)
		}
	}
	return defs
}

// plan returns the entries that a put would make, unless one of them has no room.
func (h *plainHub) plan(address string, c plainContent) (planned []*plainEntry, fits bool) {
	if c.topic == "" {
		planned = h.route(nil, hubRoutes[address], c)
		return planned, !slices.ContainsFunc(planned, isSkipped)
	}
	for _, def := range h.matching(c.topic) {
		before := len(planned)
		planned = h.route(planned, listsOf(def), c)
		if def.IfFull != config.SkipCopy && slices.ContainsFunc(planned[before:], isSkipped) {
			return nil, false
		}
	}
	if c.retain {
		planned = append(planned, &plainEntry{plainContent: c, list: h.retained, label: c.topic})
	}
	return planned, true
}

func isSkipped(e *plainEntry) bool { return e.skipped }

func listsOf(def config.Subscription) []string {
	if def.To == "" {
		return []string{"subscription=" + def.Name}
	}
	return hubRoutes[def.To]
}

// route adds an entry for each of the lists, which is skipped if that is full.
func (h *plainHub) route(planned []*plainEntry, names []string, c plainContent) []*plainEntry {
	for _, name := range names {
		l := h.lists[name]
		e := &plainEntry{plainContent: c, list: l}
		e.persistent = c.persistent && !l.inMemory
		if slices.Contains(hubSites, name) {
			e.destination = "Q@" + name
		}
		if c.key != "" {
			e.label = strings.Join([]string{e.destination, c.topic, c.key}, " ")
		}
		depth := len(l.entries)
		for _, other := range planned {
			if other.list == l {
				depth++
			}
		}
		e.skipped = l.limit > 0 && depth >= l.limit && !l.dropsOldest && !slices.ContainsFunc(l.atRest(), e.hasLabelOf)
		planned = append(planned, e)
	}
	return planned
}

func (h *plainHub) stage(planned []*plainEntry) (staged []*plainEntry) {
	for _, e := range planned {
		if h.count("skipped", e.skipped) {
			h.dropped++
			continue
		}
		e.uncommitted = true
		e.list.entries = append(e.list.entries, e)
		staged = append(staged, e)
	}
	return staged
}

// commit leaves each where it was put. But one with a label is the latest as of now, and the rest stay behind it.
func (h *plainHub) commit(staged []*plainEntry) {
	toTail := map[*plainList]bool{}
	for _, e := range staged {
		l := e.list
		e.uncommitted = false
		toTail[l] = toTail[l] || e.label != ""
		if toTail[l] {
			e.remove()
			l.entries = append(l.entries, e)
		}
		h.count("superseded", l.supersede())
		committed := slices.DeleteFunc(slices.Clone(l.entries), func(e *plainEntry) bool { return e.uncommitted })
		if h.count("oldest dropped", l.dropsOldest && l.limit > 0 && len(committed) > l.limit) {
			l.atRest()[0].remove()
			h.dropped++
		}
	}
}

func (h *plainHub) addSubscription(def config.Subscription) {
	h.subscriptions[def.Name] = def
	if def.To == "" {
		h.lists["subscription="+def.Name] = &plainList{
			limit: int(def.MaxDepth), dropsOldest: def.IfFull == config.DropOldest,
			inMemory: def.Source == config.Temporary,
		}
	}
	for _, topic := range hubPatterns[def.Topic] {
		for _, e := range h.retained.atRest() {
			if h.count("retained message given", e.topic == topic) {
				h.commit(h.stage(h.route(nil, listsOf(def), e.plainContent)))
			}
		}
	}
}

func (h *plainHub) removeSubscription(name string) {
	delete(h.subscriptions, name)
	delete(h.lists, "subscription="+name)
}

func (h *plainHub) restart() {
	h.removeSubscription("TEMPORARY")
	h.dropped = 0
	holders := map[uint32]int{}
	for _, l := range append(slices.Collect(maps.Values(h.lists)), h.retained) {
		l.entries = slices.DeleteFunc(l.entries, func(e *plainEntry) bool { return e.uncommitted || !e.persistent })
		for _, e := range l.entries {
			e.held = false
			holders[e.cargo]++
			h.count("shared cargo outlived a crash", e.cargo != 0 && holders[e.cargo] == 2)
		}
		l.supersede()
	}
}
