package commands

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/bargemq/barge/client"
	"github.com/bargemq/barge/test/harness"
)

func TestMQSCTopicAuthorityGovernsClients(t *testing.T) {
	t.Parallel()
	m := harness.StartManager(t, "")
	address, _ := listenByMQSC(m)
	m.MQSC(`DEFINE CHL(S) CHLTYPE(SVRCONN) MCAUSER('app')
SET AUTHREC PROFILE(**) OBJTYPE(QUEUE) PRINCIPAL('app') AUTHADD(ALL)
SET AUTHREC PROFILE(DEV.**) OBJTYPE(TOPIC) PRINCIPAL('app') AUTHADD(PUB,SUB)`)
	ctx := harness.Context(t)
	conn := harness.Dial(t, "barge://"+address)
	publish := func(name string) error {
		_, err := conn.Put(ctx, client.Topic(name), harness.Text(name))
		return err
	}
	require.ErrorIs(t, publish("dev/a"), client.ErrNotAuthorised)
	_, err := conn.Subscribe(ctx, "#", client.SubscribeOptions{})
	require.ErrorIs(t, err, client.ErrNotAuthorised)

	m.MQSC("DEFINE TOPIC(DEV.BASE) TOPICSTR('dev/')")
	require.NoError(t, m.Stop())
	m.MustStart()
	conn = harness.Dial(t, "barge://"+address)
	handle, err := conn.Subscribe(ctx, "#", client.SubscribeOptions{})
	require.NoError(t, err)
	m.Barge("publish", "secret", "x")
	require.NoError(t, publish("dev/a"))
	require.ErrorIs(t, publish("secret"), client.ErrNotAuthorised)
	require.Equal(t, []string{"dev/a"}, m.Bodies(handle.Name()))
	require.Regexp(t, `(?s)SUB\(TEMP.*SUBUSER\(app\)`, m.MQSC("DISPLAY SUB(*) DURABLE(NO) SUBUSER"))
	require.Contains(t, m.Barge("grant", "--queue", "topic=dev/a"), "topicobj=DEV.**")

	m.MQSC("DELETE TOPIC(DEV.BASE)")
	require.ErrorIs(t, publish("dev/a"), client.ErrNotAuthorised)
	m.MQSC("DEFINE TOPIC(DEV.BASE) TOPICSTR('dev')")
	require.NoError(t, publish("dev/a"))
	m.MQSC("SET AUTHREC PROFILE(DEV.BASE) OBJTYPE(TOPIC) PRINCIPAL('app') AUTHADD(SUB)")
	require.ErrorIs(t, publish("dev/a"), client.ErrNotAuthorised)
	m.Barge("revoke", "app", "topicobj=DEV.BASE")
	require.NoError(t, publish("dev/a"))
}

func TestMQSCSubscriptions(t *testing.T) {
	t.Parallel()
	m := harness.StartManager(t, "")
	m.MQSC(`DEFINE QA(POST) TARGTYPE(TOPIC) TARGET(PRICES)
DEFINE QL(TILL)
DEFINE TOPIC(PRICES) TOPICSTR('prices')
DEFINE SUB(TILL) TOPICOBJ(PRICES) TOPICSTR('#') DEST(TILL) SELECTOR('kind = ''fruit''')
DEFINE SUB(ALL) TOPICSTR('#') DESTCLAS(MANAGED)`)
	m.Barge("put", "POST", "pears", "--property", "kind=fruit")
	m.Barge("publish", "prices/tools", "saws", "--retain")
	require.Equal(t, []string{"pears"}, m.Bodies("TILL"))
	shown := func(command string) string { return strings.Join(strings.Fields(m.MQSC("%s", command)), " ") }
	require.Contains(t, shown("DISPLAY SBSTATUS(ALL) NUMMSGS CURDEPTH"), "SUB(ALL) CURDEPTH(2) NUMMSGS(2)")
	require.Contains(t, shown("DISPLAY TPSTATUS('prices')"), "TOPICSTR(prices) ADMIN(PRICES) RETAINED(NO) SUBCOUNT(2)")
	require.Contains(t, shown("DISPLAY TPSTATUS('prices/+')"), "TOPICSTR(prices/tools) ADMIN( ) RETAINED(YES)")
	require.Contains(t, shown("DISPLAY TPSTATUS('x') TYPE(SUB)"), "TOPICSTR(#) SUB(ALL)")
	require.Contains(t, shown("CLEAR TOPICSTR('prices/tools') CLTRTYPE(RETAINED)\nDISPLAY TPSTATUS('prices/tools')"),
		"RETAINED(NO)")

	dump := m.Barge("dump", "--format", "mqsc")
	m.MQSC("%s", dump)
	require.Equal(t, dump, m.Barge("dump", "--format", "mqsc"))

	// A refused deletion loses nothing, though the commands beside it are carried out.
	ctx := harness.Context(t)
	handle, err := m.Dial().Subscribe(ctx, "#", client.SubscribeOptions{Name: "ALL", Durable: true})
	require.NoError(t, err)
	require.Contains(t, harness.RunMQSC(t, m.Command("mqsc"), 10, "DELETE SUB(ALL)\nDELETE SUB(TILL)"), "AMQ8148E")
	require.Contains(t, shown("DISPLAY SBSTATUS(*) CURDEPTH"), "SUB(ALL) CURDEPTH(2)")
	require.NoError(t, handle.Close(ctx))
	m.MQSC("DELETE SUB(ALL)\nDEFINE SUB(ALL) TOPICSTR('#') DESTCLAS(MANAGED)")
	require.Contains(t, shown("DISPLAY SBSTATUS(ALL) CURDEPTH"), "CURDEPTH(0)")
	m.MQSC("DELETE SUB(ALL)")
	harness.RunMQSC(t, m.Command("mqsc"), 10, "DISPLAY SBSTATUS(*)")
}
