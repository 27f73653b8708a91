package mqsc

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/bargemq/barge/ipc/admin"
	"github.com/bargemq/barge/ipc/wire"
)

// A busyDesk is a desk with some state to show, which may be for a Viewer.
type busyDesk struct {
	*desk
	user    string
	ended   []Ending
	done    []admin.Verb
	clients []Connection
}

func newBusyDesk(t *testing.T) *busyDesk {
	d := newDesk().apply(t, `DEFINE QL(Q) MAXFSIZE(5)
DEFINE QL(HELD) NOSHARE
DEFINE QL(EAST) USAGE(XMITQ)
DEFINE QL(WEST) USAGE(XMITQ) TRIGGER
DEFINE CHL(TO.EAST) CHLTYPE(SDR) CONNAME('east.invalid') XMITQ(EAST)
DEFINE CHL(TO.WEST) CHLTYPE(SDR) CONNAME('west.invalid(1415)') XMITQ(WEST)
DEFINE CHL(IN) CHLTYPE(RCVR)
DEFINE CHL(APP) CHLTYPE(SVRCONN)
DEFINE CHL(OFF) CHLTYPE(SVRCONN)
STOP CHL(OFF)
SET CHLAUTH(APP) TYPE(BLOCKUSER) USERLIST('eve', 'mallory')`)
	return &busyDesk{desk: d, clients: []Connection{
		{ID: 1, User: "ann", Host: "10.0.0.1", Channel: "APP", Program: "x) PID(1", Unsettled: true,
			Uses: map[string]wire.Access{"Q": wire.ToFetch, "HELD": wire.ToDeliver}},
		{ID: 2, User: "bob", Host: "10.0.0.2", Channel: "APP"},
	}}
}

func (d *busyDesk) channels() []admin.ChannelStatus {
	east := admin.ChannelStatus{Channel: d.Channels["TO.EAST"]}
	east.Link = admin.Link{State: admin.Running, Traffic: admin.Traffic{RemoteAddress: "10.1.0.1:1414", RoundTripMS: 2}}
	west := admin.ChannelStatus{Channel: d.Channels["TO.WEST"], Link: admin.Link{State: admin.Retrying}, Backlog: 7}
	in := admin.ChannelStatus{Channel: d.Channels["IN"], Link: admin.Link{State: admin.Running}}
	in.Partners = []admin.Partner{
		{Name: "A", State: admin.Running, Traffic: admin.Traffic{RemoteAddress: "10.2.0.1:40000"}},
		{Name: "B", State: admin.Running, Traffic: admin.Traffic{RemoteAddress: "10.2.0.2:40000"}},
	}
	return []admin.ChannelStatus{in, east, west}
}

func (d *busyDesk) View(look func(View)) {
	d.desk.View(func(v View) {
		v.Channels = d.channels
		v.Connections = func() []Connection { return d.clients }
		v.Queue = func(name string) (admin.QueueStatus, error) {
			status := admin.QueueStatus{Queue: d.Queues[name]}
			if name == "HELD" {
				status.Depth, status.Held = 12, 2
			}
			return status, nil
		}
		if d.user != "" {
			v.Viewer = &Viewer{User: d.user, AnyQueue: true, Queue: func(name string) bool { return name == "Q" }}
		}
		look(v)
	})
}

func (d *busyDesk) End(e Ending) error {
	d.ended = append(d.ended, e)
	return nil
}

func (d *busyDesk) Do(r admin.Request) (admin.Changed, error) {
	d.done = append(d.done, r.Verb)
	return admin.Changed{}, nil
}

func (d *busyDesk) results(command string) (all []Result) {
	Run(d, []Statement{{Text: command}}, func(r Result) { all = append(all, r) })
	return all
}

// found returns the name in each answer, or else the code and outcome of the failure.
func (d *busyDesk) found(command string) string {
	var all []string
	for _, r := range d.results(command) {
		if r.Shown == nil {
			return r.Code + " " + string(r.Outcome)
		}
		_, name, _ := strings.Cut(strings.TrimSuffix(r.Shown[0], ")"), "(")
		all = append(all, strings.TrimLeft(name, "0"))
	}
	return strings.Join(all, " ")
}

const (
	mistyped = "AMQ8405I syntax_error"
	lacking  = "AMQ8425E unsupported"
	noObject = "AMQ8147E failed"
	noStatus = "AMQ8420I failed"
	denied   = "AMQ8135E failed"
)

func TestDisplaySelectsOrRefuses(t *testing.T) {
	d := newBusyDesk(t)
	for command, want := range map[string]string{
		"QS(*) WHERE(UNCOM GT 0)":                  "HELD",
		"QS(*) WHERE(UNCOM EQ YES)":                "HELD",
		"QS(Q) WHERE(UNCOM EQ NO)":                 "Q",
		"QS(Q) WHERE(UNCOM GT 0)":                  noObject,
		"QS(*) WHERE(CURDEPTH GT 9)":               "HELD",
		"QS(*) WHERE(IPPROCS GT 0)":                "EAST",
		"QS(*) WHERE(QTIME GT 0)":                  lacking,
		"QS(*) TYPE(HANDLE) OPENTYPE(INPUT)":       "Q",
		"QS(*) TYPE(HANDLE) WHERE(OUTPUT EQ YES)":  "HELD",
		"QS(*) TYPE(HANDEL)":                       mistyped,
		"QL(*) WHERE(CURDEPHT GT 0)":               mistyped,
		"QL(*) WHERE(CURDEPTH GT abc)":             mistyped,
		"QL(*) WHERE(CURDEPTH GT)":                 mistyped,
		"QL(*) WHERE(CURDEPTH LK 1*)":              mistyped,
		"QL(*) WHERE(USAGE EQ XMIT)":               mistyped,
		"QL(*) WHERE(USAGE EQ XMITQ)":              "EAST WEST",
		"QL(*) WHERE(SHARE EQ NO)":                 "HELD",
		"QL(*) WHERE(MAXFSIZE LT 10)":              "Q",
		"QL(*) WHERE(MAXFSIZE NE DEFAULT)":         "Q",
		"QL(Q) WHERE(DESCR EQ ' ')":                "Q",
		"QL(*) WHERE(CLUSTER EQ X)":                lacking,
		"QL(*) CLUSTER(NONESUCH)":                  lacking,
		"QL(*) USAGE(XMITQ)":                       lacking,
		"QL(*) CURDEPHT":                           mistyped,
		"CHS(*)":                                   "APP APP IN IN OFF TO.EAST TO.WEST",
		"CHS(*) XMITQ(WEST)":                       "TO.WEST",
		"CHS(*) XMITQ(NORTH)":                      noStatus,
		"CHS(*) CONNAME('east.invalid')":           "TO.EAST",
		"CHS(*) CONNAME(10.1.0.1(1414))":           "TO.EAST",
		"CHS(*) CONNAME('10.0.0.2')":               "APP",
		"CHS(*) CONNAME('10.2.*') CURRENT":         "IN IN",
		"CHS(*) SAVED":                             lacking,
		"CHS(*) WHERE(STATUS NE RUNNING)":          "OFF TO.WEST",
		"CHS(*) WHERE(STATUS EQ RUNNNG)":           mistyped,
		"CHS(*) WHERE(XQMSGSA GT 0)":               "TO.WEST",
		"CHS(*) WHERE(NETTIME GT 1999)":            "TO.EAST",
		"CHS(*) WHERE(MSGS EQ 0)":                  lacking,
		"CHS(*) CHLTYPE(SDR) WHERE(MSGS EQ 0)":     "TO.EAST TO.WEST",
		"CONN(*) WHERE(USERID EQ 'bob')":           "2",
		"CONN(*) WHERE(UOWSTATE EQ ACTIVE)":        "1",
		"CONN(*) TYPE(*)":                          "1 1 2",
		"CONN(*) TYPE(HANDLE) WHERE(OBJNAME EQ Q)": "1",
		"CONN(*) WHERE(OBJNAME EQ Q)":              mistyped,
		"CHLAUTH(*) WHERE(USERLIST CTG 'mal*')":    "APP",
		"CHLAUTH(*) WHERE(WARN EQ NO)":             "APP",
		"CHLAUTH(*) MATCH(EXACT)":                  "AMQ8884E failed",
		"CHLAUTH(APP) MATCH(RUNCHECK)":             lacking,
	} {
		require.Equal(t, want, d.found("DISPLAY "+command), command)
	}
	require.Equal(t, "AMQ8227E failed", d.found("START CHANNEL(NONESUCH)"))
	require.Equal(t, "AMQ8015I applied", d.found("DELETE CHANNEL(NONESUCH) IGNSTATE(YES)"))
}

func TestDisplayNamesWhatItLacks(t *testing.T) {
	d := newBusyDesk(t)
	r := d.results("DISPLAY QSTATUS(HELD) MONITOR IPPROCS OPPROCS")[0]
	require.Equal(t, "QUEUE(HELD) TYPE(QUEUE) CURDEPTH(12) IPPROCS(0) LGETDATE( ) LGETTIME( ) LPUTDATE( ) "+
		"LPUTTIME( ) MSGAGE(0) OPPROCS(0)", strings.Join(r.Shown, " "))
	require.Equal(t, []string{"MONQ", "QTIME"}, r.Ignored)

	r = d.results("DISPLAY CHSTATUS(APP) MSGS RAPPLTAG")[0]
	require.Equal(t, []string{"MSGS of a SVRCONN"}, r.Ignored)
	require.Contains(t, r.Shown, "RAPPLTAG(x_ PID_1)")
}

// A keyword that a row has and its vocabulary lacks could be seen with ALL, and never be asked for.
func TestWhateverIsShownCanBeAskedFor(t *testing.T) {
	d := newBusyDesk(t)
	d.apply(t, topicScript+"DEFINE LISTENER(L)")
	for _, command := range []string{
		"QUEUE(*)", "QSTATUS(*)", "QSTATUS(*) TYPE(HANDLE)", "CHANNEL(*)", "CHSTATUS(*)", "CONN(*) TYPE(ALL)", "QMGR",
		"QMSTATUS", "LISTENER(*)", "AUTHINFO(*)", "CHLAUTH(*)", "AUTHREC", "TOPIC(*)", "SUB(*)", "TPSTATUS('#')",
	} {
		asked := map[string]bool{}
		for _, r := range d.results("DISPLAY " + command + " ALL") {
			require.Equal(t, Applied, r.Outcome, "%s: %s", command, r.Text)
			for keyword := range r.Response().Attributes {
				asked[keyword] = !strings.Contains(command, keyword+"(")
			}
		}
		for keyword, ask := range asked {
			if ask {
				r := d.results("DISPLAY " + command + " " + keyword)[0]
				require.Equal(t, Applied, r.Outcome, "%s %s: %s", command, keyword, r.Text)
				require.NotContains(t, r.Ignored, keyword, command)
			}
		}
	}
}

func TestDisplayAuthority(t *testing.T) {
	d := newBusyDesk(t)
	d.apply(t, `DEFINE GROUP('watchers') BARGE('members=ann')
SET AUTHREC PROFILE(TO.**) OBJTYPE(CHANNEL) GROUP('watchers') AUTHADD(DSP)
SET AUTHREC PROFILE(TO.WEST) OBJTYPE(CHANNEL) GROUP('watchers') AUTHADD(NONE)
SET AUTHREC OBJTYPE(QMGR) PRINCIPAL('ann') AUTHADD(DSP,INQ)
SET AUTHREC OBJTYPE(QMGR) PRINCIPAL('bob') AUTHADD(ALLMQI)
SET AUTHREC PROFILE(**) OBJTYPE(CHANNEL) PRINCIPAL('anonymous') AUTHADD(DSP)`)
	requireRoundTrip(t, d.Catalog)
	require.Equal(t, "TO.** TO.WEST", d.found("DISPLAY AUTHREC OBJTYPE(CHANNEL)"))
	d.user = "ann"
	for command, want := range map[string]string{
		"DISPLAY CHL(*)": "TO.EAST", "DISPLAY CHS(*)": "TO.EAST", "DISPLAY CHL(TO.WEST)": denied,
		"DISPLAY CHL(NONESUCH)": denied, "DISPLAY CHL(TO.NORTH)": noObject, "DISPLAY LSSTATUS(*)": denied,
		"DISPLAY QS(*)": "Q", "DISPLAY QL(HELD)": denied, "DISPLAY QS(*) TYPE(HANDLE)": "Q",
		"DISPLAY QMGR": "QM1", "DISPLAY CONN(*) TYPE(HANDLE)": "1", "DISPLAY CHLAUTH(*)": denied,
		"DISPLAY AUTHREC": denied, "DISPLAY SUB(*)": denied, "DISPLAY TPSTATUS('#')": denied,
		"PING CHL(TO.EAST)": denied, "PING QMGR": "AMQ8415I applied",
	} {
		require.Equal(t, want, d.found(command), command)
	}
	d.apply(t, "SET AUTHREC OBJTYPE(QMGR) PRINCIPAL('ann') AUTHRMV(DSP)\n"+
		"DELETE AUTHREC PROFILE(TO.WEST) OBJTYPE(CHANNEL) GROUP('watchers')")
	require.Equal(t, denied, d.found("DISPLAY CONN(*)"))
	require.Equal(t, "TO.EAST TO.WEST", d.found("DISPLAY CHS(*)"))
	d.user = "bob"
	require.Equal(t, denied, d.found("DISPLAY QMGR"))
	require.Equal(t, denied, d.found("DISPLAY CHS(*)"))
}

func TestStopEndsOnlyWhatItNames(t *testing.T) {
	const accepted = "AMQ8019I applied"
	for command, want := range map[string]struct {
		answer string
		ended  []Ending
		done   []admin.Verb
	}{
		"(APP) CONNAME('10.0.0.2')": {accepted, []Ending{{Channel: "APP", Connections: []uint64{2}}}, nil},
		"(APP) STATUS(INACTIVE)":    {accepted, []Ending{{Channel: "APP", Connections: []uint64{1, 2}}}, nil},
		"(IN) QMNAME(B)":            {accepted, []Ending{{Channel: "IN", Partners: []string{"B"}}}, nil},
		"(IN) STATUS(INACTIVE)":     {accepted, nil, []admin.Verb{admin.RestartChannel}},
		"(TO.WEST) STATUS(INACTIVE) MODE(FORCE)": {
			accepted, []Ending{{Channel: "TO.WEST", Rest: true, Now: true}}, nil,
		},
		"(TO.EAST) STATUS(INACTIVE)":          {accepted, nil, []admin.Verb{admin.StopChannel}},
		"(TO.EAST) CONNAME(WEST)":             {"AMQ9533W failed", nil, nil},
		"(APP) QMNAME(B) IGNSTATE(YES)":       {accepted, nil, nil},
		"(APP) CONNAME(' ')":                  {mistyped, nil, nil},
		"(APP) CONNAME(HOST) STATUS(STOPPED)": {mistyped, nil, nil},
		"(APP) STATUS(INACTVE)":               {mistyped, nil, nil},
	} {
		d := newBusyDesk(t)
		require.Equal(t, want.answer, d.found("STOP CHANNEL"+command), command)
		require.Equal(t, want.ended, d.ended, command)
		require.Equal(t, want.done, d.done, command)
		require.Equal(t, []string{"OFF"}, d.Rights().Gate.StoppedChannels(), command)
	}
}

func TestClientThatNamesAChannelComesOnlyByThat(t *testing.T) {
	d := newDesk().apply(t, listening)
	admit := func(named string) (string, wire.Reason) {
		rights := d.Rights()
		user, channel, err := rights.Gate.AdmitClientBy(named, d.Listeners["L"], visitor("", ""), rights)
		if err != nil {
			return "", wire.ReasonOf(err)
		}
		return user + " by " + channel, 0
	}
	by, _ := admit("ANY")
	require.Equal(t, " by ", by)
	d.apply(t, `DEFINE CHL(A) CHLTYPE(SVRCONN) MCAUSER('a')
DEFINE CHL(B) CHLTYPE(SVRCONN) MCAUSER('b')
DEFINE CHL(C) CHLTYPE(SVRCONN) MCAUSER('c')
DEFINE CHL(D) CHLTYPE(SVRCONN) MAXINST(0)
SET CHLAUTH(C) TYPE(ADDRESSMAP) ADDRESS(*) USERSRC(NOACCESS)`)
	for named, want := range map[string]string{"": "a by A", "B": "b by B"} {
		by, _ := admit(named)
		require.Equal(t, want, by)
	}
	refusals := map[string]wire.Reason{"C": wire.NotAuthorised, "D": wire.ChannelEnded, "R": wire.UnknownObject}
	for named, want := range refusals {
		_, reason := admit(named)
		require.Equal(t, want, reason, named)
	}
}
