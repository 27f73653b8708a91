package mqsc

import (
	"cmp"
	"maps"
	"net"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/bargemq/barge/config"
)

// An object is a definition as MQSC sees it.
type object struct {
	kind       config.RecordKind
	typ, name  string
	attributes config.Attributes // every one that its type honours
	source     config.Source     // empty if it is only built in
	live       bool              // one of Barge's own, and not a record
}

var queueTypes = map[string]config.QueueType{"QLOCAL": config.Local, "QMODEL": config.Model, "QALIAS": config.Alias, "QREMOTE": config.Remote}

// templates are the objects from which others of each type take their defaults.
var templates = map[string]string{
	"QLOCAL": "SYSTEM.DEFAULT.LOCAL.QUEUE", "QMODEL": "SYSTEM.DEFAULT.MODEL.QUEUE", "QALIAS": "SYSTEM.DEFAULT.ALIAS.QUEUE", "QREMOTE": "SYSTEM.DEFAULT.REMOTE.QUEUE",
	"SDR": "SYSTEM.DEF.SENDER", "SVR": "SYSTEM.DEF.SERVER", "RCVR": "SYSTEM.DEF.RECEIVER", "RQSTR": "SYSTEM.DEF.REQUESTER", "SVRCONN": "SYSTEM.DEF.SVRCONN",
	"LISTENER": "SYSTEM.DEFAULT.LISTENER.TCP", "AUTHINFO": config.DefaultAuthInfo,
	"TOPIC": "SYSTEM.DEFAULT.TOPIC", "SUB": "SYSTEM.DEFAULT.SUB", "PROCESS": "SYSTEM.DEFAULT.PROCESS",
}

// builtIn gives the type of each object that scripts expect. None is stored until it is changed.
var builtIn = func() map[string]string {
	types := map[string]string{
		"SYSTEM.CHANNEL.INITQ": "QLOCAL", "SYSTEM.DEFAULT.INITIATION.QUEUE": "QLOCAL", "SYSTEM.BROKER.DEFAULT.STREAM": "QLOCAL",
		"SYSTEM.AUTO.RECEIVER": "RCVR", "SYSTEM.AUTO.SVRCONN": "SVRCONN", config.BaseTopic: "TOPIC",
	}
	for typ, name := range templates {
		types[name] = typ
	}
	return types
}()

func kindOf(typ string) config.RecordKind {
	switch {
	case among(anyQueue, typ):
		return config.QueueRecord
	case among(anyChannel, typ):
		return config.ChannelRecord
	}
	return config.RecordKind(typ)
}

// typeKeyword is the attribute that tells apart the types of a kind.
func typeKeyword(kind config.RecordKind) string {
	return map[config.RecordKind]string{config.QueueRecord: "TYPE", config.ChannelRecord: "CHLTYPE"}[kind]
}

func initial(typ string) config.Attributes {
	all := config.Attributes{}
	for _, a := range attributesOf(typ) {
		all[a.name] = a.initial
	}
	return all
}

func merged(all ...config.Attributes) config.Attributes {
	sum := config.Attributes{}
	for _, each := range all {
		maps.Copy(sum, each)
	}
	return sum
}

func find(c *config.Catalog, kind config.RecordKind, name string) (o object, exists bool) {
	o = object{kind: kind, name: name, typ: string(kind), live: true}
	record, recorded := c.Records[config.RecordKey(kind, name)]
	switch {
	case kind == config.QueueRecord && c.Queues[name].Name != "":
		q := c.Queues[name]
		if o.typ, o.source = "Q"+strings.ToUpper(string(q.Type)), q.Source; q.Type == config.Kernel {
			o.typ = "QLOCAL"
		}
		o.attributes = readQueue(q, o.typ)
		readTarget(c, q, o.attributes)
	case kind == config.SubscriptionRecord && c.Subscriptions[name].Name != "":
		o.source = c.Subscriptions[name].Source
		o.attributes = readSubscription(c, c.Subscriptions[name])
	case kind == config.ProcessRecord && c.Processes[name].Name != "":
		o.source = c.Processes[name].Source
		o.attributes = read(c.Processes[name], nil, o.typ)
	case kind == config.ChannelRecord && c.Channels[name].Name != "":
		channel := c.Channels[name]
		o.typ, o.source = cmp.Or(channel.MQSC["CHLTYPE"], usualType(channel)), channel.Source
		if o.attributes = read(channel, channel.MQSC, o.typ); channel.Secure() {
			o.attributes["SSLCIPH"] = cmp.Or(o.attributes["SSLCIPH"], anyCipher)
		}
		if channel.Type == config.Sender {
			o.attributes["XMITQ"] = channel.Serves()
		}
	case kind == config.ListenerRecord && c.Listeners[name].Name != "":
		l := c.Listeners[name]
		host, port, _ := net.SplitHostPort(config.WithPort(l.Address))
		o.source, o.attributes = l.Source, merged(initial(o.typ), config.Attributes{"CONTROL": "QMGR", "IPADDR": strings.TrimPrefix(host, "0.0.0.0"), "PORT": port}, l.MQSC)
	case kind == config.ManagerRecord:
		o.source, o.attributes = record.Source, read(c.Manager, record.Attributes, o.typ)
	case recorded:
		o.typ, o.source, o.live = cmp.Or(record.Attributes[typeKeyword(kind)], o.typ), record.Source, false
		o.attributes = merged(initial(o.typ), record.Attributes)
	default:
		o.typ, o.attributes, o.live = builtIn[name], initial(builtIn[name]), false
		return o, kindOf(o.typ) == kind
	}
	return o, true
}

func usualType(c config.Channel) string {
	switch dials := c.Address != ""; {
	case c.Type == config.Sender && dials:
		return "SDR"
	case c.Type == config.Sender:
		return "SVR"
	case dials:
		return "RQSTR"
	}
	return "RCVR"
}

func read[T config.Definition](def T, kept config.Attributes, typ string) config.Attributes {
	all := merged(initial(typ), kept)
	for _, a := range attributesOf(typ) {
		if a.key == "" {
			continue
		}
		if all[a.name] = config.Get(def, a.key)[0]; a.values.out != nil {
			all[a.name] = a.values.out(all[a.name])
		}
	}
	return all
}

// keep returns the attributes of o that have no key, and are not as they were at first.
func keep(o object, except ...string) (kept config.Attributes) {
	for _, a := range attributesOf(o.typ) {
		if value := o.attributes[a.name]; a.key == "" && value != a.initial && a.name != extension && !slices.Contains(except, a.name) {
			kept = merged(kept, config.Attributes{a.name: value})
		}
	}
	return kept
}

// keyOf returns the key of an item of the extension.
func keyOf(item string) string {
	key, _, _ := strings.Cut(item, "=")
	return strings.ToLower(strings.TrimSpace(key))
}

// write sets def's keys from attributes, and then from the extension among them.
func write[T config.Definition](def *T, typ string, given config.Attributes) error {
	var settings, extras []config.Setting
	for _, a := range attributesOf(typ) {
		if value, isGiven := given[a.name]; isGiven && a.key != "" {
			value, err := a.values.in(a.name, value)
			if err != nil {
				return err
			}
			settings = append(settings, config.Setting{Key: a.key, Values: []string{value}})
		}
	}
	for _, item := range given.List(extension) {
		_, value, isSetting := strings.Cut(item, "=")
		key := keyOf(item)
		if !isSetting || key == "name" {
			return syntaxError("%s takes items such as 'warn_age=10m', and no name", extension)
		}
		if at := slices.IndexFunc(extras, func(s config.Setting) bool { return s.Key == key }); at >= 0 {
			extras[at].Values = append(extras[at].Values, value)
		} else {
			extras = append(extras, config.Setting{Key: key, Values: []string{value}})
		}
	}
	if err := cmp.Or(append(config.Set(def, settings), config.Set(def, extras)...)...); err != nil {
		return config.Problems{{Text: err.Error()}}
	}
	return nil
}

// The builders apply what is given to a definition, and what follows from all of o's attributes.

func newChannel(o object) config.Channel {
	c := config.NewChannel(o.name, o.source)
	if c.Type, c.IBMDefaults = config.Receiver, true; among(senders, o.typ) {
		c.Type = config.Sender
	}
	return c
}

func buildChannel(catalog *config.Catalog, c config.Channel, o object, given config.Attributes) (config.Channel, error) {
	if c.MQSC = keep(o, "SSLCIPH"); !among(anyCipher, o.attributes["SSLCIPH"]) && o.attributes["SSLCIPH"] != "" {
		c.MQSC = merged(c.MQSC, config.Attributes{"SSLCIPH": o.attributes["SSLCIPH"]})
	}
	if _, isGiven := given["SSLCIPH"]; isGiven || given["SSLPEER"] != "" {
		c.TLS = o.attributes["SSLCIPH"]+o.attributes["SSLPEER"] != ""
	}
	if catalog.Queues[o.attributes["XMITQ"]].MQSC["TRIGGER"] != "" {
		trigger(&c, o.attributes["CONNAME"] != "")
	}
	err := write(&c, o.typ, given)
	if o.typ != usualType(c) {
		c.MQSC = merged(c.MQSC, config.Attributes{"CHLTYPE": o.typ})
	}
	c.TLS = c.TLS || !c.Secure() && c.MQSC["SSLPEER"] != ""
	return c, err
}

// trigger has a sender run on demand, or not.
func trigger(c *config.Channel, on bool) {
	idle, _ := strconv.Atoi(cmp.Or(c.MQSC["DISCINT"], initial("SDR")["DISCINT"]))
	if c.OnDemand, c.IdleTime = on && idle > 0, 0; c.OnDemand {
		c.IdleTime = config.Duration(min(time.Duration(idle)*time.Second, 24*time.Hour))
	}
}

func newListener(o object) config.Listener {
	l := config.NewListener(o.name, o.source)
	l.IBMDefaults = true
	return l
}

func buildListener(l config.Listener, o object, given config.Attributes) (config.Listener, error) {
	if l.MQSC = keep(o, "PORT", "IPADDR", "CONTROL"); o.attributes["CONTROL"] != "QMGR" {
		l.MQSC = merged(l.MQSC, config.Attributes{"CONTROL": o.attributes["CONTROL"]})
	}
	l.Address = net.JoinHostPort(cmp.Or(o.attributes["IPADDR"], "0.0.0.0"), cmp.Or(strings.TrimLeft(o.attributes["PORT"], "0"), config.DefaultPort))
	err := write(&l, o.typ, given)
	return l, err
}

// extras returns the extension that makes want of what build makes.
func extras[T config.Definition](want T, attributes config.Attributes, build func(given config.Attributes) (T, error)) string {
	var items []string
	for range 2 { // since a queue's type changes another default
		got, _ := build(merged(attributes, config.Attributes{extension: strings.Join(items, "\n")}))
		for _, s := range config.Settings(want, got) {
			if len(s.Values) == 0 {
				s.Values = []string{""}
			}
			for _, value := range s.Values {
				items = append(items, s.Key+"="+value)
			}
		}
	}
	return strings.Join(items, "\n")
}

// whole returns o's attributes with the extension, so that they define it in full.
func whole(c *config.Catalog, o object) config.Attributes {
	all := merged(o.attributes)
	switch {
	case !o.live || o.kind == config.ProcessRecord: // whose keys all have attributes
	case o.kind == config.QueueRecord:
		all[extension] = queueExtras(c, o, all)
	case o.kind == config.SubscriptionRecord:
		all[extension] = subscriptionExtras(c, o, all)
	case o.kind == config.ChannelRecord:
		all[extension] = extras(c.Channels[o.name], all, func(given config.Attributes) (config.Channel, error) { return buildChannel(c, newChannel(o), o, given) })
	case o.kind == config.ListenerRecord:
		all[extension] = extras(c.Listeners[o.name], all, func(given config.Attributes) (config.Listener, error) { return buildListener(newListener(o), o, given) })
	default:
		all[extension] = extras(c.Manager, all, func(given config.Attributes) (config.Manager, error) {
			m := config.NewManager(c.Manager.Name)
			err := write(&m, o.typ, given)
			return m, err
		})
	}
	return all
}
