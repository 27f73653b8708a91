package mqsc

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/bargemq/barge/config"
	"github.com/bargemq/barge/internal/topic"
)

const topicScript = `
DEFINE QA(POST) TARGTYPE(TOPIC) TARGET(PRICES) DEFPSIST(YES)
DEFINE QA(IDLE) TARGTYPE(TOPIC) TARGET(NOT.YET)
DEFINE QL(PRICES)
DEFINE TOPIC(PRICES) TOPICSTR('prices') DESCR('for tills')
ALTER TOPIC(SYSTEM.BASE.TOPIC) DEFPSIST(NO) PUB(ENABLED) MDURMDL(SYSTEM.DURABLE.MODEL.QUEUE) TOPICSTR('')
DEFINE TOPIC(SYSTEM.BROKER.DEFAULT.STREAM) TOPICSTR('') TYPE(LOCAL) WILDCARD(BLOCK)
DEFINE SUB(PRICES) TOPICOBJ(PRICES) TOPICSTR('+/pear') DEST(PRICES) DESTQMGR(QM1) SELECTOR('kind = ''a''') +
  EXPIRY(UNLIMITED) SUBUSER('mqm') DESTCORL(414D51)
DEFINE SUB('own queue') TOPICOBJ(PRICES) DESTCLAS(MANAGED) BARGE('max_depth=5')
DEFINE SUB(SHOPS) LIKE(PRICES) DESTQMGR('SHOP*')
SET AUTHREC PROFILE(PRI*) OBJTYPE(TOPIC) GROUP('tills') AUTHADD(SUB,RESUME)
SET AUTHREC PROFILE(PRICES) OBJTYPE(TOPIC) PRINCIPAL('ann') AUTHADD(NONE)
`

func (d *desk) displayed(t *testing.T, command string) string {
	t.Helper()
	var all []string
	for _, r := range d.run(t, command) {
		require.Equal(t, Applied, r.Outcome, r.Text)
		all = append(all, strings.Join(r.Shown, " "))
	}
	return strings.Join(all, "; ")
}

func TestSubscriptionTakesItsTopicAndItsDestination(t *testing.T) {
	d := newDesk().apply(t, topicScript)
	summary := func(name string) string {
		s := d.Subscriptions[name]
		return fmt.Sprint(s.Topic, "|", s.To, "|", s.Where, "|", s.MaxDepth)
	}
	require.Equal(t, "prices/+/pear|PRICES|kind = 'a'|0", summary("PRICES"))
	require.Equal(t, "prices/+/pear|PRICES@SHOP*|kind = 'a'|0", summary("SHOPS"))
	require.Equal(t, "prices|||5", summary("own queue"))
	require.Equal(t, "SUB(PRICES) TOPICOBJ(PRICES) TOPICSTR(prices/+/pear); SUB(PRICES) TOPICSTR(+/pear)",
		d.displayed(t, "DIS SUB(PRICES) TOPICOBJ TOPICSTR\nDIS SUB(PRICES) TOPICSTR DISTYPE(DEFINED)"))
	requireRoundTrip(t, d.Catalog)

	d.apply(t, `ALTER SUB('own queue') TOPICSTR('#')
DELETE TOPIC(PRICES)
ALTER SUB(PRICES) DESTCLAS(MANAGED) SELECTOR(' ')
ALTER SUB(SYSTEM.DEFAULT.SUB) DESTCLAS(MANAGED)
DEFINE SUB(SHOPS) TOPICSTR('x') REPLACE`)
	require.Equal(t, "prices/#|||5", summary("own queue"))
	require.Equal(t, "prices/+/pear|||0", summary("PRICES"))
	require.Equal(t, "x|||0", summary("SHOPS"))
	require.Empty(t, d.apply(t, "DELETE SUB(SHOPS)").Subscriptions["SHOPS"])
}

func TestAliasFollowsItsTopicObject(t *testing.T) {
	d := newDesk().apply(t, topicScript)
	require.Equal(t, "topic=prices", d.Queues["POST"].Target)
	require.NotContains(t, d.Queues, "IDLE")
	const shown = "QUEUE(POST) TYPE(QALIAS) TARGET(PRICES) TARGTYPE(TOPIC)"
	require.Equal(t, shown, d.displayed(t, "DIS QA(POST) TARGET TARGTYPE"))

	d.apply(t, "DELETE TOPIC(PRICES)\nALTER QA(POST) DESCR('x')")
	require.NotContains(t, d.Queues, "POST")
	require.Equal(t, shown, d.displayed(t, "DIS QA(POST) TARGET TARGTYPE"))
	d.apply(t, "DEFINE TOPIC(PRICES) TOPICSTR('costs')")
	require.Equal(t, "topic=costs", d.Queues["POST"].Target)
	require.True(t, d.Queues["POST"].Persistent)
	require.Equal(t, "PRICES", d.apply(t, "ALTER QA(POST) TARGTYPE(QUEUE)").Queues["POST"].Target)
	require.Equal(t, "topic=costs", d.apply(t, "ALTER QA(POST) TARGTYPE(TOPIC)").Queues["POST"].Target)
	require.Contains(t, fmt.Sprint(d.run(t, "ALTER QA(POST) TARGET(GONE)")[0].Warnings), "takes no puts")
	require.NotContains(t, d.Queues, "POST")
}

var topicMistakes = map[string]string{
	"DEFINE TOPIC(T)":                                             "needs a TOPICSTR",
	"DEFINE TOPIC(T) TOPICSTR('a/#')":                             "Barge has no + or #",
	"DEFINE TOPIC(T) TOPICSTR('a') PUB(DISABLED)":                 "Barge has no PUB(DISABLED)",
	"DEFINE TOPIC(T) TOPICSTR('a') CLUSTER(C)":                    "Barge has no CLUSTER(C)",
	"ALTER TOPIC(SYSTEM.BASE.TOPIC) SUB(DISABLED)":                "Barge has no SUB(DISABLED)",
	"ALTER TOPIC(SYSTEM.BASE.TOPIC) TOPICSTR('a')":                "cannot change",
	"DEFINE SUB(S) TOPICSTR('a')":                                 "needs a DEST",
	"DEFINE SUB(S) DEST(Q)":                                       "needs a TOPICSTR",
	"DEFINE SUB(S) TOPICSTR('a') DEST(Q)":                         "DEST(Q) not found",
	"DEFINE QM(Q); DEFINE SUB(S) TOPICSTR('a') DEST(Q)":           "is a model",
	"DEFINE SUB(S) TOPICSTR('a') DEST(Q) DESTCLAS(MANAGED)":       "has no DEST",
	"DEFINE SUB(S) TOPICOBJ(T) DESTCLAS(MANAGED)":                 "TOPIC(T) not found",
	"DEFINE SUB(S) TOPICSTR('#/a') DESTCLAS(MANAGED)":             "# must come last",
	"DEFINE SUB(S) TOPICSTR('a') DESTCLAS(MANAGED) SELECTOR('(')": "where",
	"DEFINE SUB(S) TOPICSTR('a*') WSCHEMA(CHAR)":                  "Barge has no WSCHEMA(CHAR)",
	"DEFINE SUB(S) BARGE('user=ann') NONSENSE":                    "has no NONSENSE",
	"DEFINE QA(A) TARGTYPE(TOPIC) TARGET('a b')":                  "target",
	"CLEAR TOPICSTR('a/#')":                                       "publish to one topic",
	"DIS TPS('a') TYPE(PUB)":                                      "TYPE(PUB)",

	"SET AUTHREC PROFILE(T) OBJTYPE(TOPIC) GROUP(ANONYMOUS) AUTHADD(SUB)": "here means everyone",
	"SET AUTHREC PROFILE('a b') OBJTYPE(TOPIC) GROUP(G) AUTHADD(SUB)":     "is not a profile",
}

func TestTopicMistakesChangeNothing(t *testing.T) {
	for script, want := range topicMistakes {
		d := newDesk()
		results := d.run(t, script)
		last := results[len(results)-1]
		require.NotEqual(t, Applied, last.Outcome, script)
		require.Contains(t, last.Text, want, script)
		require.Zero(t, len(d.Records)+len(d.Subscriptions)+len(d.Grants), script)
	}
}

func included(t *testing.T, script string) *config.File {
	t.Helper()
	file, err := Parse([]config.Text{{Path: "site.mqsc", Format: config.MQSC, Content: script}})
	require.NoError(t, err, script)
	return file
}

// The first release started with each of these.
func TestTopicMistakesInAnIncludedFileOnlyWarn(t *testing.T) {
	for script := range topicMistakes {
		if among("DIS CLEAR", strings.Fields(script)[0]) { // which a file never carries out
			continue
		}
		file := included(t, script)
		require.NotEmpty(t, file.Warnings, script)
		require.Empty(t, file.Catalog.Records, script)
		require.Empty(t, file.Catalog.Subscriptions, script)
	}
}

func TestIncludedFileDeclaresTopics(t *testing.T) {
	file := included(t, topicScript)
	require.Contains(t, fmt.Sprint(file.Warnings), "QALIAS(IDLE) takes no puts")
	d := newDesk()
	d.Declare(file.Catalog)
	d.Imply()
	require.NoError(t, d.Validate())
	require.Equal(t, "topic=prices", d.Queues["POST"].Target)
	require.Len(t, d.Subscriptions, 3)
	require.True(t, d.Rights().Allows("bob", []string{"tills"}, config.Fetch, config.Address{Queue: "topic=prices/a"}))

	d.Declare(included(t, "").Catalog)
	require.Zero(t, d.Len()-len(d.Queues))
	require.NotContains(t, d.Queues, "POST")
}

func TestAuthorityOnTopicObjects(t *testing.T) {
	const objects = `
DEFINE TOPIC(SHOP.PRICES) TOPICSTR('prices')
DEFINE TOPIC(SHOP.FRUIT) TOPICSTR('prices/fruit')
DEFINE TOPIC(SHOP.DEV) TOPICSTR('dev/')
DEFINE TOPIC(SYSTEM.EMPTY) TOPICSTR('')
`
	topics := strings.Fields("prices prices/fruit/pear pricesx dev dev/ dev/a +/fruit other/#")
	set := func(profile, change string) string {
		return fmt.Sprintf("SET AUTHREC PROFILE(%s) OBJTYPE(TOPIC) PRINCIPAL('app') %s\n", profile, change)
	}
	const sub = "AUTHADD(SUB)"
	for _, c := range []struct{ script, want string }{
		{set("SYSTEM.BASE.TOPIC", sub), strings.Join(topics, " ")},
		{set("**", "AUTHADD(ALL)"), strings.Join(topics, " ")},
		{set("SHOP.PRICES", sub), "prices prices/fruit/pear +/fruit"},
		{set("SHOP.FRUIT", sub), "prices/fruit/pear +/fruit"},
		{set("SHOP.DEV", "AUTHADD(ALLMQI)"), "dev/ dev/a +/fruit"},
		{set("SHOP.*", sub) + set("SHOP.PRICES", "AUTHADD(NONE)"), "prices/fruit/pear dev/ dev/a +/fruit"},
		{set("SHOP.PRICES", sub) + set("SHOP.FRUIT", "AUTHADD(NONE)"), "prices prices/fruit/pear +/fruit"},
		{set("SHOP.DEV", "AUTHADD(PUB,GET,DSP)"), ""},
		{set("SHOP.DEV", sub) + set("SHOP.DEV", "AUTHRMV(ALLMQI)"), ""},
		{set("SHOP.DEV", sub) + "DELETE AUTHREC PROFILE(SHOP.DEV) OBJTYPE(TOPIC) PRINCIPAL('app')", ""},
		{set("SHOP.DEV", sub) + objects + "DELETE TOPIC(SHOP.DEV)", ""},
		{set("SYSTEM.EMPTY", sub) + set("SYSTEM.DEFAULT.TOPIC", sub) + set("'prices'", sub), ""},
		{"SET AUTHREC PROFILE(**) OBJTYPE(QUEUE) PRINCIPAL('app') AUTHADD(ALL,SUB)", ""},
	} {
		d := newDesk().apply(t, c.script)
		d.run(t, objects) // of which some may exist
		rights := d.Rights()
		var allowed []string
		for _, name := range topics {
			address := config.Address{Queue: topic.Address(name)}
			require.False(t, rights.Allows("other", nil, config.Fetch, address))
			if rights.Allows("app", nil, config.Fetch, address) {
				allowed = append(allowed, name)
			}
		}
		require.Equal(t, c.want, strings.Join(allowed, " "), c.script)
	}

	d := newDesk().apply(t, set("**", "AUTHADD(ALL)")+set("A", "AUTHADD(PUB)"))
	require.False(t, d.Rights().Allows("app", nil, config.Fetch, config.Address{Queue: "A"}), "a queue")
	require.Equal(t, "PROFILE(**) ENTITY(app) OBJTYPE(TOPIC) AUTHLIST(PUB,SUB); "+
		"PROFILE(A) ENTITY(app) OBJTYPE(TOPIC) AUTHLIST(PUB)", d.displayed(t, "DIS AUTHREC PROFILE(A) OBJTYPE(TOPIC)"))
}

func TestDumpListsWhatItLosesOfSubscriptions(t *testing.T) {
	d := newDesk()
	d.Put(config.Subscription{Name: "LINES", Topic: "a", Where: "a = 1\nAND b = 2", Source: config.Dynamic})
	d.Put(config.Subscription{Name: "TAB", Topic: "a", Where: "a = '\t'", Source: config.FromCommand})
	dump, omissions := Dump(d.Catalog, config.MQSC)
	require.Contains(t, fmt.Sprint(omissions), "a program made subscription LINES")
	require.Contains(t, fmt.Sprint(omissions), "subscription TAB, whose selector")
	again := newDesk().apply(t, dump)
	require.Len(t, again.Subscriptions, 1)
	require.Equal(t, "a = 1 AND b = 2", again.Subscriptions["LINES"].Where)
}
