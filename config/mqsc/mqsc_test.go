package mqsc

import (
	"crypto/x509"
	"crypto/x509/pkix"
	"fmt"
	"net/netip"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/bargemq/barge/config"
	"github.com/bargemq/barge/ipc/admin"
)

// A desk is a Manager that has only a catalog.
type desk struct {
	*config.Catalog
	commits int
}

func newDesk() *desk {
	d := &desk{Catalog: config.NewCatalog()}
	d.Manager = config.NewManager("QM1")
	d.Imply()
	return d
}

func (*desk) MayChange() error                        { return nil }
func (*desk) Do(admin.Request) (admin.Changed, error) { return admin.Changed{}, nil }
func (*desk) Processes() ([]admin.Process, error)     { return nil, nil }

func (d *desk) Edit(edit func(Draft)) (admin.Changed, error) {
	next := d.Clone()
	edit(Draft{Catalog: next})
	next.Imply()
	err := next.Validate()
	if d.commits++; err == nil {
		d.Catalog = next
	}
	return admin.Changed{}, err
}

func (d *desk) View(look func(View)) {
	look(View{
		Catalog:            d.Catalog,
		Queue:              func(string) (admin.QueueStatus, error) { return admin.QueueStatus{}, nil },
		Channels:           func() []admin.ChannelStatus { return nil },
		SubscriptionStatus: func(string) ([]admin.SubscriptionStatus, error) { return nil, nil },
		Retained:           func(string) ([]admin.Retained, error) { return nil, nil },
	})
}

func (d *desk) run(t *testing.T, script string) (results []Result) {
	statements, err := Split(config.Text{Content: script})
	require.NoError(t, err)
	Run(d, statements, func(r Result) { results = append(results, r) })
	return results
}

func (d *desk) apply(t *testing.T, script string) *desk {
	t.Helper()
	for _, r := range d.run(t, script) {
		require.Equal(t, Applied, r.Outcome, "line %d: %s", r.Line, r.Text)
	}
	return d
}

func TestSyntax(t *testing.T) {
	d := newDesk().apply(t, "* a comment +\n  def ql (a) , descr('it''s; \\ fi+\n\n*  ALTDATE(x) +\n     ne') max+\n depth( 7 );def\tqa('b') targq(a) descr('x-\n y'); * why\nend\nnonsense")
	require.Equal(t, `it's; \ fine`, d.Queues["A"].Description)
	require.EqualValues(t, 7, d.Queues["A"].MaxDepth)
	require.False(t, d.Queues["A"].Persistent)
	require.Equal(t, "x y", d.Queues["b"].Description)

	for script, want := range map[string]string{
		"DEFINE QL(A) MAXDEPTH(1) MAXDEPTH(2)":                         "AMQ8405I Syntax error: MAXDEPTH is given twice",
		"DEFINE QL(A) MAXDEPHT(1)":                                     "did you mean MAXDEPTH?",
		"DEFINE QL(A) MAXDEPTH(5,000)":                                 "in digits alone",
		"DEFINE QL(A) DESCR('open":                                     "the quote in DESCR is not closed",
		"DEFINE QL(A) +":                                               "ends in the middle",
		"DEFINE QL(A) DESCR('" + strings.Repeat("x", MaxCommandLength): "over 512 KiB",
		"DEFI QL(A)":                               "is not a command",
		"DEFINE QL(A) CLUSTER(C)":                  "Unsupported: Barge has no CLUSTER(C)",
		"DEFINE QL(A) TRIGGER INITQ(A) PROCESS(P)": "initiation_queue: must name another",
		"DEFINE NAMELIST(N) NAMES(A)":              "Unsupported: Barge has no NAMELIST",
		"DEFINE CHL(C) CHLTYPE(CLUSRCVR)":          "Unsupported: Barge has no CHLTYPE(CLUSRCVR)",
		"DEFINE CHL(C) CHLTYPE(SDR) XMITQ(X)":      "needs CONNAME",
		"ALTER QL(A) PUT(DISABLED)":                "AMQ8147E",
		"SET AUTHREC PROFILE(Q) OBJTYPE(QUEUE) PRINCIPAL('anonymous') AUTHADD(GET)": "here means everyone",

		"DIS QL(*) WHERE(CURDEPTH GT 0)":               "none fits",
		"DEFINE QL(A); DEFINE QL(A)":                   "AMQ8150E",
		"DEFINE QL(A); DEFINE QA(A) TARGET(B) REPLACE": "AMQ8151E",
	} {
		results := newDesk().run(t, script)
		last := results[len(results)-1]
		require.Contains(t, last.Code+" "+last.Text, want, "%.60s", script)
	}
	_, err := Split(config.Text{Content: strings.Repeat("PING QMGR\n", MaxCommands+1)})
	require.ErrorContains(t, err, "over 100000 commands")
}

func TestDefaultsAndTriggers(t *testing.T) {
	d := newDesk().apply(t, `
ALTER QMGR DEADQ(LATER)
ALTER QL(SYSTEM.DEFAULT.LOCAL.QUEUE) DEFPSIST(YES)
DEFINE QL(A) MAXDEPTH(3) BARGE('warn_age=1m')
DEFINE QL(B) LIKE(A)
DEFINE CHL(TO.HQ) CHLTYPE(SDR) CONNAME('a(1), b') XMITQ(X) DISCINT(60)
DEFINE QL(X) USAGE(XMITQ) TRIGGER INITQ(SYSTEM.CHANNEL.INITQ)`)
	require.Equal(t, config.Presumed, d.Queues["LATER"].Source)
	b := d.Queues["B"]
	b.Name = "A"
	require.Equal(t, d.Queues["A"], b)
	require.True(t, b.Persistent)
	require.Equal(t, []string{"a:1", "b:1414"}, d.Channels["TO.HQ"].Address.List())
	require.Equal(t, "1m0s", d.Channels["TO.HQ"].IdleTime.String())
	d.apply(t, "ALTER QL(X) NOTRIGGER\nALTER QMGR DEADQ(' ')")
	require.False(t, d.Channels["TO.HQ"].OnDemand)
	require.NotContains(t, d.Queues, "LATER")
}

func TestLongScriptTakesFewCommits(t *testing.T) {
	var script strings.Builder
	for i := range 1000 {
		fmt.Fprintf(&script, "DEFINE QL(Q%d)\nALTER QL(Q%[1]d) MAXDEPTH(%[1]d)\nDEFINE NAMELIST(T%[1]d)\n", i)
	}
	d := newDesk()
	require.Len(t, d.run(t, script.String()), 3000)
	require.Equal(t, 1, d.commits)

	// Only the whole catalog shows what is wrong with the second, and it fails alone.
	var outcomes []Outcome
	for _, r := range d.run(t, "DEFINE QL(A)\nALTER QMGR DEFXMITQ(A)\nDEFINE QL(B)") {
		outcomes = append(outcomes, r.Outcome)
	}
	require.Equal(t, []Outcome{Applied, Failed, Applied}, outcomes)
	require.Contains(t, d.Queues, "B")
}

const listening = "DEFINE LISTENER(L) CONTROL(QMGR)\nDEFINE CHL(R) CHLTYPE(RCVR)\n"

func visitor(user, subject string) config.Visitor {
	v := config.Visitor{Address: netip.MustParseAddr("10.1.0.7"), User: user, Password: user != ""}
	if subject != "" {
		v.TLS, v.Certificate = true, &x509.Certificate{Subject: pkix.Name{CommonName: subject}}
	}
	return v
}

func TestClients(t *testing.T) {
	const app, refused = "DEFINE CHL(S) CHLTYPE(SVRCONN) MCAUSER('app') ", "refused"
	const backstop = "\nSET CHLAUTH(*) TYPE(ADDRESSMAP) ADDRESS(*) USERSRC(NOACCESS)\n"
	nobody, ann := visitor("", ""), visitor("ann", "")
	for _, c := range []struct {
		script string
		config.Visitor
		want string
	}{
		{"", ann, "ann"},
		{app, nobody, "app"},
		{app, ann, "ann"},
		{app + "\nALTER AUTHINFO(SYSTEM.DEFAULT.AUTHINFO.IDPWOS) ADOPTCTX(NO)", ann, "app"},
		{app + "\nALTER AUTHINFO(SYSTEM.DEFAULT.AUTHINFO.IDPWOS) CHCKCLNT(REQUIRED)", nobody, refused},
		{app + "\nSTOP CHL(S)", nobody, refused},
		{app + "MAXINST(0)", ann, refused},
		{backstop, ann, refused},
		{app + backstop, nobody, refused},
		{app + backstop + "ALTER QMGR CHLAUTH(DISABLED)", nobody, "app"},
		{app + backstop + "SET CHLAUTH(S) TYPE(ADDRESSMAP) ADDRESS(10.1.*) MCAUSER('till')", nobody, "till"},
		{app + backstop + "SET CHLAUTH(S) TYPE(ADDRESSMAP) ADDRESS(10.1.0.1-6) USERSRC(CHANNEL)", nobody, refused},
		{app + "\nSET CHLAUTH(S) TYPE(ADDRESSMAP) ADDRESS(10.*) USERSRC(CHANNEL)\nSET CHLAUTH(S) TYPE(ADDRESSMAP) ADDRESS(10.1.0.7) USERSRC(NOACCESS)", nobody, refused},
		{app + "\nSET CHLAUTH(S) TYPE(ADDRESSMAP) ADDRESS(*) USERSRC(CHANNEL) CHCKCLNT(REQUIRED)", nobody, refused},
		{app + "\nSET CHLAUTH(*) TYPE(BLOCKADDR) ADDRLIST(10.9.*, 10.1.0.7)", ann, refused},
		{app + "\nSET CHLAUTH(S) TYPE(BLOCKUSER) USERLIST('ann')", ann, refused},
		{app + "\nSET CHLAUTH(S) TYPE(USERMAP) CLNTUSER('ann') USERSRC(NOACCESS)", ann, refused},
		{app + "\nSET AUTHREC OBJTYPE(QMGR) PRINCIPAL('ann') AUTHRMV(CONNECT)", ann, refused},
		{"DEFINE CHL(S) CHLTYPE(SVRCONN) MCAUSER('mqm')", nobody, refused},
		{"ALTER CHL(SYSTEM.DEF.SVRCONN) CHLTYPE(SVRCONN) MCAUSER('app')", nobody, refused},
		{app + "SSLCIPH(ANY)", ann, refused},
		{app + "SSLCIPH(ANY) SSLPEER('CN=till*')", visitor("", "Till1"), "app"},
		{app + "SSLCIPH(ANY) SSLPEER('CN=till*')", visitor("", "thief"), refused},
		{app + "\nSET CHLAUTH(S) TYPE(SSLPEERMAP) SSLPEER('CN=*') USERSRC(CHANNEL)\nSET CHLAUTH(S) TYPE(SSLPEERMAP) SSLPEER('CN=x') USERSRC(NOACCESS)", visitor("", "X"), refused},
		{"SET CHLAUTH(*) TYPE(SSLPEERMAP) SSLPEER('CN=x') USERSRC(NOACCESS)", config.Visitor{User: "pinned", Unvouched: visitor("", "x").Certificate}, refused},

		// Each of these has a restriction that fails.
		{app + "SCYEXIT('guard')", ann, refused},
		{app + "\n SSLCIPH(ANY)", nobody, refused},
		{app + "\nALTER CHL(S) CHLTYPE(SVRCONN) SSLCIPH(ANY) NONSENSE", nobody, refused},
		{app + "\nALTER CHL(S) CHLTYPE(SVRCONN) SSLCIPH(ANY) NONSENSE\nALTER CHL(S) CHLTYPE(SVRCONN) DESCR(X)", nobody, refused},
		{app + "\n" + app + "SSLCIPH(ANY)", nobody, refused},
		{app + "\nSET CHLAUTH(S) TYPE(ADDRESSMAP) ADDRESS('*.example.com') USERSRC(NOACCESS)", ann, refused},
		{app + "\nSET CHLAUHT(S) TYPE(ADDRESSMAP) ADDRESS(*) USERSRC(NOACCESS)", ann, refused},
		{app + "\nDEFINE AUTHINFO(L) AUTHTYPE(IDPWLDAP)\nALTER QMGR CONNAUTH(L)", ann, refused},
		{app + "\nALTER AUTHINFO(SYSTEM.DEFAULT.AUTHINFO.IDPWOS) CHCKCLNT(REQIRED)", nobody, refused},
		{app + "\nALTER QMGR CONNAUTH(X) REPOS(C)", ann, refused},
		{app + "\nSET AUTHREC PROFILE(Q) OBJTYPE(QUEUE) PRINCIPAL('app') AUTHRMV(PTU)", nobody, refused},
		{app + "\nSET CHLAUTH(*) TYPE(BLOCKADDR) ADDRLIST('bad.invalid')\nSET CHLAUTH(*) TYPE(BLOCKADDR) ADDRLIST(10.9.*)", ann, refused},
		{app + "\nALTER CHL(S) SCYEXIT('guard')\nALTER CHL(S) MCAUSER('x') NONSENSE\nALTER CHL(S) MCAUSER('x')", ann, refused},
		{app + "\nALTER LISTENER(L) BARGE('allow=10.9.0.0/33')\nALTER LISTENER(L) BARGE('user=x')", ann, refused},
		{app + "\n BARGE('login_required=true')", ann, refused},
		{app + "\nDEFINE QL(A) +\nALTER CHL(S) SSLCIPH(ANY)", ann, refused},
		{app + "\nSET CHLAUTH('S ?') TYPE(ADDRESSMAP)", ann, refused},
		// And these have none, or mend it.
		{app + "\nDEFINE QL(A)\nDEFINE QL(A) DESCR('for MCAUSER(app)')", nobody, "app"},
		{app + "\nALTER CHL(S) MAXINST(0) NONSENSE\nALTER CHL(S) MCAUSER('x') NONSENSE\nALTER CHL(S) MCAUSER('x')\nALTER CHL(S) MAXINST(5)", nobody, "x"},
		{app + "\nALTER LISTENER(L) BARGE('allow=10.9.0.0/33')\nALTER LISTENER(L) BARGE('allow=10.0.0.0/8')\nDEFINE LISTENER(L) BARGE('allow=10.0.0.0/8')", nobody, "app"},
		{app + "\nDEFINE LISTENER(M) IPADDR('127.0.0.1') PORT(99999)", nobody, "app"},
		{app + "\n" + app + "\nDEFINE AUTHINFO(L) AUTHTYPE(IDPWLDAP) CHCKCLNT(REQUIRED)", nobody, "app"},
		{app + "SCYEXIT('guard')\nDELETE LOCKOUT('CHANNEL(S)')\n" + app, nobody, "app"},
		{app + "NONSENSE\n" + app, nobody, "app"},
	} {
		d := newDesk()
		d.run(t, listening+c.script)
		rights := d.Rights()
		user, err := rights.Gate.AdmitClient(d.Listeners["L"], c.Visitor, rights)
		if err != nil {
			user = refused
		}
		require.Equal(t, c.want, user, "%s\n%v", c.script, err)
	}
}

func TestPartners(t *testing.T) {
	for script, want := range map[string][2]bool{ // from loopback, and from afar
		"":                             {true, false},
		"ALTER QMGR CHLAUTH(DISABLED)": {true, true},
		"SET CHLAUTH(R) TYPE(ADDRESSMAP) ADDRESS(10.1.0.7) USERSRC(CHANNEL)":            {true, true},
		"SET CHLAUTH(R) TYPE(QMGRMAP) QMNAME(H*) ADDRESS(10.*) MCAUSER('hq')":           {false, true},
		"SET CHLAUTH(R) TYPE(ADDRESSMAP) ADDRESS(*) MCAUSER('nobody')":                  {false, false},
		"ALTER CHL(R) CHLTYPE(RCVR) MCAUSER('nobody')":                                  {false, false},
		"ALTER CHL(R) CHLTYPE(RCVR) MCAUSER('hq')":                                      {true, false},
		"SET CHLAUTH(R*) TYPE(QMGRMAP) QMNAME(HQ) USERSRC(NOACCESS)":                    {false, false},
		"ALTER QMGR CHLAUTH(DISABLED)\nALTER CHL(R) CHLTYPE(RCVR) SCYEXIT('guard')":     {false, false},
		"ALTER QMGR CHLAUTH(DISABLED)\nALTER CHL(OTHER) CHLTYPE(RCVR) SCYEXIT('guard')": {true, true},
	} {
		d := newDesk()
		d.run(t, listening+"SET AUTHREC PROFILE(Q) OBJTYPE(QUEUE) PRINCIPAL('hq') AUTHADD(PUT)\n"+script)
		rights := d.Rights()
		def := rights.Gate.Channel(d.Channels["R"], rights)
		for i, address := range []string{"127.0.0.1", "10.1.0.7"} {
			err := config.NewGate(def.Rules).AdmitPartner(def, config.Visitor{Address: netip.MustParseAddr(address), Manager: "HQ"})
			require.Equal(t, want[i], err == nil, "%s from %s: %v", script, address, err)
		}
	}
}

func TestCallerMappedAtASenderNeedsToGet(t *testing.T) {
	d := newDesk().apply(t, "DEFINE CHL(OUT) CHLTYPE(SVR) XMITQ(X)\nSET CHLAUTH(*) TYPE(ADDRESSMAP) ADDRESS(*) MCAUSER('hq')")
	admit := func() error {
		rights := d.Rights()
		def := rights.Gate.Channel(d.Channels["OUT"], rights)
		return config.NewGate(def.Rules).AdmitPartner(def, config.Visitor{Address: netip.MustParseAddr("10.1.0.7"), Manager: "HQ"})
	}
	require.ErrorContains(t, admit(), "user hq, who may not get from X")
	d.apply(t, "SET AUTHREC PROFILE(X) OBJTYPE(QUEUE) PRINCIPAL('hq') AUTHADD(GET)")
	require.NoError(t, admit())
	d.apply(t, "SET AUTHREC OBJTYPE(QMGR) PRINCIPAL('hq') AUTHRMV(CONNECT)")
	require.Error(t, admit())
}

func TestChannelThatTrustsNobodyNeedsAttention(t *testing.T) {
	d := newDesk().apply(t, "DEFINE CHL(R) CHLTYPE(RCVR) SSLCIPH(ANY)")
	require.Contains(t, fmt.Sprint(d.Rights().Gate.Troubles(d.Catalog)), "trusts no partner")
	require.Empty(t, d.apply(t, "ALTER QMGR SSLKEYR('key')").Rights().Gate.Troubles(d.Catalog))
}

func TestResponseGivesAttributesByName(t *testing.T) {
	results := newDesk().run(t, "DEFINE QL(A) DESCR('x (y)')\nDISPLAY QL(A) DESCR BOQNAME TRIGGER CURDEPTH")
	want := config.Attributes{"QUEUE": "A", "TYPE": "QLOCAL", "DESCR": "x (y)", "BOQNAME": "", "NOTRIGGER": "", "CURDEPTH": "0"}
	require.Equal(t, want, results[1].Response().Attributes)
}

func TestWhatIsTakenAwayIsGone(t *testing.T) {
	d := newDesk().apply(t, `DEFINE LISTENER(L) BARGE('allow=10.0.0.0/8', 'user=a')
ALTER LISTENER(L) BARGE('allow=10.0.0.1')
START LISTENER(L)
DEFINE GRANT('app') BARGE('queue=Q', 'privileges=fetch', 'privileges=setsec')
SET AUTHREC PROFILE(Q) OBJTYPE(QUEUE) PRINCIPAL('app') AUTHRMV(ALL)`)
	require.Equal(t, []string{"10.0.0.1"}, config.Get(d.Listeners["L"], "allow"))
	require.Equal(t, "a", d.Listeners["L"].User)
	require.False(t, d.Rights().Allows("app", nil, config.SetSec, config.Address{Queue: "Q"}))
}

func TestCommandsOnWhatAFileDeclares(t *testing.T) {
	path := filepath.Join(t.TempDir(), "site.mqsc")
	require.NoError(t, os.WriteFile(path, []byte(listening+`DEFINE CHL(S) CHLTYPE(SVRCONN) MCAUSER('app')
SET CHLAUTH(*) TYPE(BLOCKADDR) ADDRLIST(10.9.*)
SET AUTHREC PROFILE(Q) OBJTYPE(QUEUE) PRINCIPAL('app') AUTHADD(GET)`), 0o600))
	file, err := ReadFile(path, config.MQSC)
	require.NoError(t, err)
	d := newDesk()
	d.Declare(file.Catalog)
	for _, script := range []string{"STOP LISTENER(L)", "SET CHLAUTH(*) TYPE(BLOCKADDR) ADDRLIST(10.8.*)", "SET AUTHREC PROFILE(Q) OBJTYPE(QUEUE) PRINCIPAL('app') AUTHRMV(GET)"} {
		require.Contains(t, fmt.Sprint(d.run(t, script)[0].Warnings), "reload will undo this", script)
	}
	admitAfter := func(script string) error {
		d.apply(t, script).Declare(file.Catalog)
		rights := d.Rights()
		_, err := rights.Gate.AdmitClient(d.Listeners["L"], visitor("", ""), rights)
		return err
	}
	require.ErrorContains(t, admitAfter("STOP CHL(S)"), "is stopped")
	require.NoError(t, admitAfter("START CHL(S)"))
}

func TestMostSpecificProfileCounts(t *testing.T) {
	var script string
	for _, record := range []string{"(SHOP.**) AUTHADD(ALL)", "(SHOP.PAY.*) AUTHADD(NONE)", "(SHOP.PAY.IN) AUTHADD(PUT,GET)", "(SHOP.LOG) AUTHRMV(PUT)", "(A.*) AUTHADD(PUT)", "(B.**.Z) AUTHADD(PUT)"} {
		script += "SET AUTHREC OBJTYPE(QUEUE) PRINCIPAL('app') PROFILE" + record + "\n"
	}
	rights := newDesk().apply(t, script+"SET AUTHREC OBJTYPE(QMGR) PRINCIPAL('app') AUTHADD(ALL)").Rights()
	for queue, want := range map[string]bool{"SHOP": true, "SHOP.A.B": true, "SHOPS": false, "SHOP.PAY.OUT": false, "SHOP.PAY.IN": true, "SHOP.LOG": false, "A.B": true, "A.B.C": false, "B.Z": true, "B.X.Y.Z": true, "B.X": false} {
		require.Equal(t, want, rights.Allows("app", nil, config.Deliver, config.Address{Queue: queue}), queue)
	}
	require.False(t, rights.Any("app", nil, func(g config.Grant) bool { return g.Queue == "" }), "no record makes an administrator")
}

func sample(t testing.TB, name string) string {
	text, err := os.ReadFile(filepath.Join("testdata", name))
	require.NoError(t, err)
	return string(text)
}

func requireRoundTrip(t *testing.T, c *config.Catalog) {
	t.Helper()
	dump, _ := Dump(c, config.MQSC)
	again := newDesk()
	again.Manager.Name = c.Manager.Name
	require.Equal(t, c, again.apply(t, dump).Catalog, dump)
}

func TestDumpReadsBack(t *testing.T) {
	d := newDesk()
	var failures []string
	for _, r := range d.run(t, sample(t, "whole.mqsc")) {
		if r.Outcome != Applied {
			failures = append(failures, strings.TrimPrefix(r.Text, "Unsupported: Barge has no "))
		}
	}
	require.Equal(t, []string{"CHLTYPE(CLNTCONN)", "AUTHTYPE(IDPWLDAP)", "NAMELIST", "COMMINFO"}, failures)
	require.Len(t, d.Rights().Gate.Troubles(d.Catalog), 1, "only that no listener has TLS")
	d.run(t, "ALTER CHL(IN) CHLTYPE(RCVR) SCYEXIT('guard')")
	d.apply(t, "DEFINE GRANT(ANONYMOUS) BARGE('queue=OPEN.**', 'privileges=deliver', 'profile=true')")
	requireRoundTrip(t, d.Catalog)

	file, err := config.ReadFile("testdata/every-key.toml", "")
	require.NoError(t, err)
	d = newDesk()
	file.CarryOut(d.Catalog, nil)
	d.Imply()
	require.NoError(t, d.Validate())
	requireRoundTrip(t, d.Catalog)
}

func FuzzScript(f *testing.F) {
	f.Add(sample(f, "whole.mqsc"))
	f.Add("dis q(*) where(descr lk 'a*') all;def ql(a) like(system.channel.initq) barge('type=kernel');delete ql(a) purge\nstop lstr\ndis chlauth(*)")
	f.Add("def chl(a) chltype(svr) xmitq(x) conname(h(1)) -\n sslpeer('CN=''')\nset chlauth(a) type(blockuser) userlist(,) +\n*\n(")
	f.Add(topicScript + "dis tps('#') type(sub);dis sub(*) all;delete topic(prices);clear topicstr(a)")
	f.Add("d\x00s chlauth(*)")
	f.Add("dis qs(*) monitor where(uncom eq yes);dis conn(*) type(*);dis chs(*) conname(h(1));stop chl(a) qmname(b)")
	f.Add("set authrec profile(a.**) objtype(channel) group(g) authadd(dsp)")
	f.Add("set authrec objtype(qmgr) group(g) authadd(all)")
	f.Fuzz(func(t *testing.T, script string) {
		d, answered := newDesk(), map[int]bool{}
		statements, _ := Split(config.Text{Content: script})
		Run(d, statements, func(r Result) { answered[r.Index] = true })
		require.Len(t, answered, len(statements))
		require.NoError(t, d.Validate())
		dump, _ := Dump(d.Catalog, config.MQSC)
		for _, r := range newDesk().run(t, dump) {
			require.NotEqual(t, SyntaxError, r.Outcome, "%s\n%s", r.Text, dump)
		}
	})
}

// TestManualListsEveryAttribute makes the tables. With BARGE_UPDATE=1 it writes them.
func TestManualListsEveryAttribute(t *testing.T) {
	const page, heading = "../../docs/mqsc.md", "### Honoured\n"
	types := strings.NewReplacer(definitions, "all but SVRCONN, AUTHINFO, CHLAUTH, TOPIC and PROCESS",
		anyQueue, "queues", anyChannel, "channels").Replace
	code := func(words string) string {
		if words == "" {
			return ""
		}
		return "`" + strings.ReplaceAll(words, " ", "` `") + "`"
	}
	tables := heading + "\n| Attribute | Of | Default | |\n|---|---|---|---|\n"
	for _, a := range honoured {
		tables += fmt.Sprintf("| `%s` | %s | %s | %s |\n", a.name, types(a.on), code(a.initial), a.meaning)
	}
	tables += "\n### Unsupported\n\n| Attributes | Of | Unless blank, or |\n|---|---|---|\n"
	for _, l := range lacks {
		tables += fmt.Sprintf("| %s | %s | %s |\n", code(l.names), types(l.on), code(l.except))
	}
	tables += fmt.Sprintf("\nSo are the objects %s, the channel types %s, and the commands %s.\n", code(lackedObjects), code(lackedChannels), code(lackedVerbs))
	tables += "\n### Without meaning\n\n| Attributes | Of |\n|---|---|\n"
	for _, m := range meaningless {
		tables += fmt.Sprintf("| %s | %s |\n", code(m.names), types(m.on))
	}
	manual, err := os.ReadFile(page)
	require.NoError(t, err)
	prose, rest, _ := strings.Cut(string(manual), heading)
	if os.Getenv("BARGE_UPDATE") != "" {
		require.NoError(t, os.WriteFile(page, []byte(prose+tables), 0o644))
		return
	}
	require.Equal(t, tables, heading+rest, "run this test with BARGE_UPDATE=1")
}
