package mqsc

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/bargemq/barge/config"
	"github.com/bargemq/barge/ipc/admin"
)

// An instance is one link of a channel, or one client of a SVRCONN. A channel with neither has one, unless inactive.
type instance struct {
	row
	addresses  []string // as CONNAME has them: where it is connected, and where it is defined to dial
	connection uint64   // a client's
}

func (i instance) isAt(conname string) bool {
	conname = strings.ToLower(strings.ReplaceAll(conname, " ", ""))
	return slices.ContainsFunc(i.addresses, func(address string) bool {
		address = strings.ToLower(address)
		host, _, _ := strings.Cut(address, "(")
		return config.Generic(conname, address) || config.Generic(conname, host)
	})
}

// fits applies the CONNAME, XMITQ and QMNAME of a command.
func (i instance) fits(c command) bool {
	has := func(keyword, attribute string) bool {
		return c.given[keyword] == "" || config.Generic(c.given[keyword], i.attributes[attribute])
	}
	conname := strings.ReplaceAll(c.given["CONNAME"], "\n", ",")
	return (conname == "" || i.isAt(conname)) && has("XMITQ", "XMITQ") && has("QMNAME", "RQMNAME")
}

// instances returns those that a command names, in order of channel.
func (v View) instances(c command) []instance {
	all := v.clientInstances(c.name)
	for _, channel := range v.Channels() {
		if config.Generic(c.name, channel.Name) && channel.State != admin.Inactive {
			all = append(all, v.linkInstances(channel)...)
		}
	}
	slices.SortStableFunc(all, func(a, b instance) int {
		return cmp.Compare(a.attributes["CHANNEL"], b.attributes["CHANNEL"])
	})
	return slices.DeleteFunc(all, func(i instance) bool { return !i.fits(c) })
}

func (v View) channelStatus(c command) (rows []row) {
	for _, i := range v.instances(c) {
		rows = append(rows, i.row)
	}
	return rows
}

// lackedOfClients are the keywords of a channel's status that have no value for a SVRCONN.
const lackedOfClients = "BYTSRCVD BYTSSENT HBINT LSTMSGDA LSTMSGTI MSGS"

// allowForClients adds to what a DISPLAY CHSTATUS lacks, if its rows include a SVRCONN's.
func (q *query) allowForClients(rows []row) error {
	isClient := func(r row) bool { return r.attributes["CHLTYPE"] == "SVRCONN" && r.hasTypeFor(*q) }
	if q.noun != "CHSTATUS" || !slices.ContainsFunc(rows, isClient) {
		return nil
	}
	if q.where != nil && among(lackedOfClients, q.where.keyword) {
		return unsupported("%s of a SVRCONN for WHERE to test: name other channels, or add a CHLTYPE", q.where.keyword)
	}
	for _, keyword := range q.wanted {
		if among(lackedOfClients, keyword) {
			q.lacked = append(q.lacked, keyword+" of a SVRCONN")
		}
	}
	return nil
}

func stamps(date, clock string, t time.Time) config.Attributes {
	at := moment("", t)
	return config.Attributes{date: at["DATE"], clock: at["TIME"]}
}

func (v View) linkInstances(c admin.ChannelStatus) (all []instance) {
	o, _ := find(v.Catalog, config.ChannelRecord, c.Name)
	inactive := func(p admin.Partner) bool { return p.State == admin.Inactive }
	partners := slices.DeleteFunc(slices.Clone(c.Partners), inactive)
	if len(partners) < 2 {
		sole := admin.Partner{State: c.State, Since: c.Since, Flow: c.Flow, Traffic: c.Traffic}
		if len(partners) == 1 {
			sole.Name = partners[0].Name
			sole.RemoteAddress = partners[0].RemoteAddress
		}
		partners = []admin.Partner{sole}
	}
	dialled := connection.out(string(c.Address))
	for _, p := range partners {
		conname := cmp.Or(connection.out(p.RemoteAddress), dialled)
		a := config.Attributes{
			"CHANNEL": c.Name, "CHLTYPE": o.typ, "CONNAME": conname, "RQMNAME": cmp.Or(p.Name, c.Partner),
			"STATUS": string(p.State), "STOPREQ": yesIf(p.State == admin.Stopping), "HBINT": o.attributes["HBINT"],
			"MSGS": count(p.Messages), "BYTSSENT": count(p.BytesSent), "BYTSRCVD": count(p.BytesReceived),
			"INDOUBT": yesIf(c.InDoubt > 0), "LASTERR": cmp.Or(p.LastError, c.LastError),
		}
		maps.Copy(a, stamps("CHSTADA", "CHSTATI", p.Since))
		maps.Copy(a, stamps("LSTMSGDA", "LSTMSGTI", p.LastConfirmed))
		if p.RoundTripMS > 0 { // IBM MQ gives a recent and a long-term figure, in microseconds
			a["NETTIME"] = count(int64(p.RoundTripMS*1000)) + "\n" + count(int64(p.RoundTripMS*1000))
		}
		heads := strings.Fields("CHANNEL CHLTYPE CONNAME CURRENT RQMNAME STATUS")
		if c.Type == config.Sender {
			heads = append(heads, "XMITQ")
			a["XMITQ"] = c.Serves()
			a["XQMSGSA"] = count(c.Backlog)
			a["CURMSGS"] = count(c.InDoubt)
		} else {
			a["MCAUSER"] = c.User
		}
		addresses := append(strings.Split(dialled, ","), dialled, conname)
		all = append(all, instance{row: row{heads, a}, addresses: addresses})
	}
	return all
}

// clientInstances gives a stopped SVRCONN one, so that it is not taken for one that is merely unused.
func (v View) clientInstances(pattern string) (all []instance) {
	heads := strings.Fields("CHANNEL CHLTYPE CONNAME CURRENT STATUS")
	for _, r := range v.Records {
		if r.IsStoppedChannel() && config.Generic(pattern, r.Name) {
			all = append(all, instance{row: row{heads, config.Attributes{
				"CHANNEL": r.Name, "CHLTYPE": "SVRCONN", "CONNAME": "", "STATUS": string(admin.Stopped),
			}}})
		}
	}
	for _, c := range v.connections() {
		if c.System || c.Channel == "" || !config.Generic(pattern, c.Channel) {
			continue
		}
		a := merged(stamps("CHSTADA", "CHSTATI", c.Since), config.Attributes{
			"CHANNEL": c.Channel, "CHLTYPE": "SVRCONN", "CONNAME": c.Host, "STATUS": string(admin.Running),
			"MCAUSER": c.User, "RAPPLTAG": tag(c.Program), "STOPREQ": "NO",
		})
		all = append(all, instance{row{heads, a}, []string{c.Host}, c.ID})
	}
	return all
}

// served returns the transmission queues that a connected channel is reading.
func (v View) served() map[string]bool {
	queues := map[string]bool{}
	for _, c := range v.Channels() {
		if c.Type == config.Sender && (c.State == admin.Running || c.State == admin.Paused) {
			queues[c.Serves()] = true
		}
	}
	return queues
}
