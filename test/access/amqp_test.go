package access

import (
	"errors"
	"fmt"
	"os/exec"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/bargemq/barge/test/harness"
	"github.com/bargemq/barge/test/site"
)

const (
	unauthorised  = "amqp:unauthorized-access"
	wrongPassword = harness.SASLFailure(1)
)

// An amqpAttempt returns the refusal of an operation, if there is one.
type amqpAttempt func(c *harness.AMQPClient) error

type terminus = harness.AMQPTerminus

func sending(target terminus, messages ...harness.AMQPMessage) amqpAttempt {
	return func(c *harness.AMQPClient) error {
		link, err := c.AttachSender(target)
		if err != nil {
			return err
		}
		for _, m := range messages {
			err = errors.Join(err, link.Send(m))
		}
		return errors.Join(err, link.Detach())
	}
}

// puts are a put by a link to the address, and one by a link with none.
func puts(body string, addresses ...string) (attempts []amqpAttempt) {
	for _, address := range addresses {
		attempts = append(attempts, sending(terminus{Address: address}, harness.AMQPMessage{Body: body}),
			sending(terminus{}, harness.AMQPMessage{To: address, Body: body}))
	}
	return attempts
}

// publications name a topic in each way that there is.
func publications(topic string) []amqpAttempt {
	asJMS := harness.AMQPMap{harness.AMQPSymbol("x-opt-jms-dest"): int8(1)}
	return append(puts("x", "topic="+topic, "topic://"+topic),
		sending(terminus{Address: topic, Capability: "topic"}, harness.AMQPMessage{Body: "x"}),
		sending(terminus{}, harness.AMQPMessage{To: topic, Annotations: asJMS, Body: "x"}))
}

func receiving(source terminus) amqpAttempt {
	return func(c *harness.AMQPClient) error {
		link, err := c.AttachReceiver(source)
		if err != nil {
			return err
		}
		_, err = link.Drain(1)
		return errors.Join(err, link.Detach())
	}
}

// attaching gives no credit, so it is refused only if rights are checked at once.
func attaching(source terminus) amqpAttempt {
	return func(c *harness.AMQPClient) error {
		link, err := c.AttachReceiver(source)
		if err != nil {
			return err
		}
		return link.Detach()
	}
}

// amqpAttempts are the operations that AMQP has.
var amqpAttempts = map[string][]amqpAttempt{
	"put Q x":     puts("x", "Q", "queue:///Q"),
	"put Q@QM1 x": puts("x", "Q@QM1", "queue://QM1/Q"),
	"put ALIAS x": puts("x", "ALIAS"),
	"put Q@FAR x": puts("x", "Q@FAR"),
	"put Q@* x":   puts("x", "Q@*"),
	"open deliver": {
		sending(terminus{Address: "Q"}),
		// Whoever may send a request may make a queue for its reply.
		sending(terminus{Dynamic: true, Capability: "temporary-queue"}),
		receiving(terminus{Dynamic: true}),
	},
	"get Q --skip-attachments": {receiving(terminus{Address: "Q"}), receiving(terminus{Address: "Q", Selector: "a=1"})},
	"open fetch":               {attaching(terminus{Address: "Q"})},
	"browse Q":                 {receiving(terminus{Address: "Q", Browse: true})},
	"open browse":              {attaching(terminus{Address: "Q", Browse: true})},
	"browse FAR":               {receiving(terminus{Address: "FAR", Browse: true})},

	"publish t/a x": publications("t/a"),
	"publish other x": append(publications("other"),
		sending(terminus{Dynamic: true, Capability: "temporary-topic"}, harness.AMQPMessage{Body: "x"})),
	"subscribe t/+ --wait 1ms": {
		receiving(terminus{Address: "t/+", Capability: "topic"}),
		receiving(terminus{Address: "topic://t/+", Durable: true}),
		attaching(terminus{Address: "t/+", Capability: "topic", Durable: true, Browse: true}), // as Qpid JMS has it
	},

	"put Q x --attach /etc/passwd": puts(strings.Repeat("x", 300<<10), "Q"), // which is cargo too
}

// byAMQP keeps one connection, which no refusal may end, and which must follow each change of grants.
func byAMQP(t *testing.T, c *harness.AMQPClient) accessPath {
	return func(o operation) (allowed, has bool) {
		for i, attempt := range amqpAttempts[o.args] {
			err := attempt(c)
			if err != nil {
				require.Equal(t, "2035", harness.RequireAMQPError(t, err, unauthorised, ""), o.args)
			}
			require.True(t, i == 0 || allowed == (err == nil),
				"attempt %d at %q differs from the last: %v", i, o.args, err)
			allowed = err == nil
			has = true
		}
		return allowed, has
	}
}

// amqpUser returns whom the manager takes a connection for.
func amqpUser(f harness.SecuredManager, c *harness.AMQPClient) string {
	c.Sender("Q").Put(harness.AMQPMessage{Body: "x"})
	m, err := f.Dial().Get(f.T.Context(), "Q", 0)
	require.NoError(f.T, err)
	return m.User
}

func TestAMQPCallerIsWhoItProvesToBe(t *testing.T) {
	t.Parallel()
	f := harness.StartSecuredManager(t)
	f.Barge("user", "define", "bob")
	f.SetPassword("bob", "barley")
	for _, who := range []string{"ANONYMOUS", "ann", "bob"} {
		f.Barge("grant", who, "Q", "deliver")
	}
	plain := func() *harness.AMQPClient { return harness.AMQPOverTCP(t, f.Plain) }
	staffed := func() *harness.AMQPClient { return harness.AMQPOverTCP(t, f.WithUser) }
	showing := func(certificate string) *harness.AMQPClient { return harness.AMQPOverTLS(f.HTTPSClient(certificate)) }
	ann := f.Certificates.Issue("ann", "ann", harness.Year)
	bob := harness.SASLPlain("bob", "barley")

	require.Empty(t, amqpUser(f, plain().Connect(harness.SASL{})))
	require.Equal(t, "ann", amqpUser(f, staffed().Connect(harness.SASL{})))
	require.Equal(t, "ann", amqpUser(f, staffed().Connect(harness.SASLAnonymous)))
	require.Equal(t, "bob", amqpUser(f, staffed().Connect(bob)))
	require.Equal(t, "bob", amqpUser(f, showing("").Connect(bob)))
	nobody := showing("").Connect(harness.SASLAnonymous)
	require.Empty(t, amqpUser(f, nobody))
	require.NotContains(t, nobody.Mechanisms, harness.SASLExternal.Mechanism)
	certified := showing(ann).Connect(harness.SASLExternal)
	require.Equal(t, "ann", amqpUser(f, certified))
	require.Contains(t, certified.Mechanisms, harness.SASLExternal.Mechanism)

	// A listener's user is no fallback for one who fails to prove another name.
	for _, sasl := range []harness.SASL{
		harness.SASLPlain("ann", "guess-word"),
		harness.SASLPlain("nobody", "guess-word"),
		harness.SASLPlain("ann", ""),
		{Mechanism: "PLAIN", Response: "ann"},
		{Mechanism: "PLAIN", Response: "ann\x00bob\x00barley"}, // bob, acting as ann
		{Mechanism: "CRAM-MD5"},
		harness.SASLExternal,
	} {
		require.ErrorIs(t, staffed().Open(sasl), wrongPassword, "%q", sasl)
	}
	for _, certificate := range []string{
		f.Certificates.Issue("unlisted", "bob", harness.Year),
		harness.NewAuthority(t, "Other").Issue("forged", "ann", harness.Year),
	} {
		require.Error(t, showing(certificate).Open(harness.SASLExternal), certificate)
	}
	f.AwaitLog("the user or the password is wrong")
	f.AwaitLog("not among the certificates of any user")
	require.NotRegexp(t, "sesame|barley|guess-word", f.Log())
}

func TestAMQPEndsWithWhatLetItIn(t *testing.T) {
	t.Parallel()
	f := harness.StartSecuredManager(t)
	f.Barge("grant", "ann", "Q", "deliver,fetch")
	certificate := f.Certificates.Issue("ann", "ann", harness.Year)
	certified := harness.AMQPOverTLS(f.HTTPSClient(certificate)).Connect(harness.SASLExternal)
	known := harness.AMQPOverTCP(t, f.Plain).Connect(harness.SASLPlain("ann", "sesame"))
	sender := known.Sender("Q")
	receiver := known.Receiver("Q")
	sender.Put(harness.AMQPMessage{Body: "before"})

	f.Barge("revoke", "ann", "Q")
	harness.RequireAMQPError(t, sender.Send(harness.AMQPMessage{Body: "after"}), unauthorised, "privilege")
	_, err := receiver.Next()
	harness.RequireAMQPError(t, err, unauthorised, "privilege")
	require.Equal(t, []string{"before"}, f.Bodies("Q"))

	f.Certificates.Revoke(certificate)
	f.SetPassword("ann", "another")
	harness.RequireAMQPError(t, known.Ends(), unauthorised, "has changed")
	harness.RequireAMQPError(t, certified.Ends(), unauthorised, "revoked")
}

func TestAMQPTemporaryQueueIsForItsMakerAndWhoeverGotItsRequest(t *testing.T) {
	t.Parallel()
	f := harness.StartSecuredManager(t)
	f.Barge("grant", "ann", "Q", "deliver")
	f.Barge("grant", "ANONYMOUS", "Q", "fetch")
	ann := harness.ConnectAMQP(t, f.WithUser)
	server := harness.ConnectAMQP(t, f.Plain)
	made, err := ann.AttachSender(terminus{Dynamic: true, Capability: "temporary-queue"})
	require.NoError(t, err)
	replies := puts("reply", made.Address)
	for _, attempt := range replies {
		harness.RequireAMQPError(t, attempt(server), unauthorised, "privilege")
	}

	ann.Sender("Q").Put(harness.AMQPMessage{Body: "request", ReplyTo: made.Address})
	require.Equal(t, made.Address, server.Receiver("Q").Take().ReplyTo)
	for _, attempt := range replies {
		require.NoError(t, attempt(server))
	}
	for _, browse := range []bool{false, true} {
		err := receiving(terminus{Address: made.Address, Browse: browse})(server)
		harness.RequireAMQPError(t, err, unauthorised, "")
	}
	got, err := ann.Receiver(made.Address).Drain(10)
	require.NoError(t, err)
	require.Len(t, got, len(replies))
}

func TestAMQPSaysWhyAListenerWillNotServeIt(t *testing.T) {
	t.Parallel()
	m := harness.StartManager(t, "[[user]]\nname = 'ann'\n")
	m.SetPassword("ann", "sesame")
	var address string
	for i, listener := range []struct{ flags, reason string }{
		{"--protocols stomp", `add "amqp"`},
		{"--protocols amqp --tls", "only TLS"},
		{"--protocols amqp --allow 192.0.2.1", "allow list"},
		{"--protocols amqp --login-required", "who they are"},
	} {
		address = site.FreeAddress()
		m.Barge(strings.Fields(fmt.Sprintf("listener define L%d --address %s %s", i, address, listener.flags))...)
		m.Running()
		require.ErrorContains(t, harness.AMQPOverTCP(t, address).Open(harness.SASL{}), listener.reason)
		require.Error(t, harness.AMQPOverTCP(t, address).Open(harness.SASLAnonymous), listener.flags)
	}
	harness.AMQPOverTCP(t, address).Connect(harness.SASLPlain("ann", "sesame")).Close()
}

func TestAMQPTakesNoPasswordInTheClear(t *testing.T) {
	harness.NeedProgram(t, "ip")
	if !harness.InOwnNamespaces(t, syscall.CLONE_NEWNET) {
		return
	}
	// Barge takes this for a network's address, though it is on the loopback device of the test's own network.
	const own, address = "192.0.2.1", "192.0.2.1:5672"
	require.NoError(t, exec.Command("ip", "link", "set", "lo", "up").Run())
	require.NoError(t, exec.Command("ip", "address", "add", own, "dev", "lo").Run())
	m := harness.StartManager(t, fmt.Sprintf(
		"user = [{ name = 'ann' }]\nlistener = [{ name = 'L', address = %q, protocols = ['amqp'], allow = [%q] }]",
		address, own))
	m.SetPassword("ann", "sesame")
	require.ErrorIs(t, harness.AMQPOverTCP(t, address).Open(harness.SASLPlain("ann", "sesame")), wrongPassword)
	m.AwaitLog("only over TLS or loopback")
	harness.ConnectAMQP(t, address).Close()
	require.NotContains(t, m.Log(), "sesame")
}
