package access

import (
	"context"
	"crypto/rand"
	"crypto/tls"
	"fmt"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/bargemq/barge/client"
	"github.com/bargemq/barge/config"
	"github.com/bargemq/barge/ipc/secure"
	"github.com/bargemq/barge/test/harness"
)

// An operation is a command, and the privilege that it needs.
type operation struct {
	needs config.Privilege
	args  string
	shows bool // so display will do too
}

var operations = []operation{
	{config.Deliver, "put Q x", false},
	{config.Deliver, "put Q@QM1 x", false},
	{config.Deliver, "put Q x --attach /etc/passwd", false},
	{config.Deliver, "open deliver", false},
	{config.Deliver, "publish t/a x", false},
	{config.Fetch, "subscribe t/+ --wait 1ms", false},
	{config.Fetch, "get Q --skip-attachments", false},
	{config.Fetch, "queue move Q --reason 1", false},
	{config.Fetch, "open fetch", false},
	{config.Fetch, "open exclusive", false},
	{config.Browse, "browse Q", false},
	{config.Browse, "open browse", false},
	{config.GetProp, "queue show Q", true},
	{config.SetProp, "queue alter Q --max-depth 5000", false},
	{config.GetSec, "grant --queue Q", true},
	{config.SetSec, "grant someone Q browse", false},
	{config.SetSec, "revoke someone Q browse", false},
	{config.Display, "status", true},
	{config.Display, "queue list", true},
	{config.Display, "channel list", true},
	{config.Display, "channel show OUT", true},
	{config.Display, "listener list", true},
	{config.Display, "user list", true},
	{config.Display, "grant", true},
	{config.Display, "dump", true},
	{config.Unlimited, "put ALIAS x", false},
	{config.Unlimited, "put Q@FAR x", false},
	{config.Unlimited, "put Q@* x", false},
	{config.Unlimited, "publish other x", false},
	{config.Unlimited, "browse FAR", false},
	{config.Unlimited, "queue alter Q --description x", false},
	{config.Unlimited, "queue clear Q", false},
	{config.Unlimited, "grant someone Q* browse", false},
	{config.Unlimited, "grant someone --admin display", false},
	{config.Unlimited, "user alter ann --description x", false},
	{config.Unlimited, "apply /dev/null", false},
	{config.Unlimited, "channel stop OUT", false},
	{config.Unlimited, "channel start OUT", false},
	{config.Unlimited, "reload", false},
	{config.Unlimited, "stop", false},
}

func (o operation) allowedBy(p config.Privilege) bool {
	return p == o.needs || p == config.Unlimited || p == config.Display && o.shows
}

// An accessPath tries an operation, and says whether it was allowed, if the path has it at all.
type accessPath func(o operation) (allowed, has bool)

// byCommand runs operations with some flags, as whatever user dress makes it.
func byCommand(f harness.SecuredManager, dress func(*exec.Cmd), flags ...string) accessPath {
	return func(o operation) (allowed, has bool) {
		args := slices.Concat(flags, strings.Fields(o.args))
		cmd := exec.Command("barge", args...)
		if strings.HasPrefix(o.args, "open") { // which only a program can
			cmd = exec.Command("/proc/self/exe", args...)
			cmd.Env = []string{openVariable + "=1"}
		}
		cmd.Env = append(cmd.Env, "BARGE_PASSWORD=sesame")
		if dress != nil {
			dress(cmd)
		}
		result := harness.Run(f.T, cmd)
		refused := strings.Contains(result.Stderr, "privilege")
		require.Contains(f.T, map[bool][]int{true: {1}, false: {0, 3, 6}}[refused], result.Status, "%s: %s", o.args,
			result.Stderr)
		return !refused, true
	}
}

const openVariable = "BARGE_TEST_OPEN"

// openAndExit is the test program's other life. Its arguments are byCommand's.
func openAndExit(args []string) {
	var options []client.DialOption
	at := slices.Index(args, "--client-cert")
	if at > 0 {
		pair, _ := secure.LoadPair(args[at+1], args[at+1]) // without it, the dial fails
		options = append(options, client.WithTLS(&tls.Config{Certificates: []tls.Certificate{pair}}))
	} else if strings.Contains(args[1], "ann@") {
		options = append(options, client.WithPassword(os.Getenv("BARGE_PASSWORD")))
	}
	conn, err := client.Dial(context.Background(), args[1], options...)
	if err == nil {
		access := map[string]client.Access{
			"deliver":   client.ToDeliver,
			"fetch":     client.ToFetch,
			"exclusive": client.ToFetchExclusively,
			"browse":    client.ToBrowse,
		}
		var h *client.Handle
		h, err = conn.Open(context.Background(), "Q", access[args[len(args)-1]])
		if err == nil {
			err = h.Close(context.Background())
		}
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	os.Exit(0)
}

func pinnedURL(f harness.SecuredManager, user string) string {
	return fmt.Sprintf("barges://%s%s?pin=%s", user, f.OverTLS,
		secure.Pin(f.Certificates.Issued[filepath.Join(f.Certificates.Dir, "server")]))
}

func asSystemUser(t *testing.T, f harness.SecuredManager, groups ...uint32) accessPath {
	f.AdmitSystemUsers(t)
	return byCommand(f, func(cmd *exec.Cmd) { harness.AsOrdinaryUser(cmd, groups...) }, "-d", string(f.Dir))
}

// routes are the operations that HTTP has.
var routes = map[string][]struct{ method, path, body string }{
	"queue move Q --reason 1": {{"POST", "queues/Q/move", `{"reason": 1}`}},
	"browse Q": {
		{"GET", "queues/Q/messages", ""}, {"GET", "queues/Q/messages/" + client.ID{1}.String() + "/body", ""},
	},
	"browse FAR":        {{"GET", "queues/FAR/messages", ""}},
	"queue show Q":      {{"GET", "queues/Q", ""}},
	"status":            {{"GET", "status", ""}, {"GET", "manager", ""}},
	"queue list":        {{"GET", "queues", ""}},
	"channel list":      {{"GET", "channels", ""}},
	"channel show OUT":  {{"GET", "channels/OUT", ""}},
	"listener list":     {{"GET", "listeners", ""}},
	"channel stop OUT":  {{"POST", "channels/OUT/stop", ""}},
	"channel start OUT": {{"POST", "channels/OUT/start", ""}, {"POST", "channels/OUT/restart", ""}},
}

func byJSON(v harness.HTTPClient) accessPath {
	return func(o operation) (allowed, has bool) {
		for i, route := range routes[o.args] {
			r := v.Do(route.method, "/api/v1/"+route.path, route.body)
			refused := strings.Contains(r.Body, "privilege")
			require.Contains(v.T, map[bool][]int{true: {401, 403}, false: {200, 404}}[refused], r.Status, "%s: %s",
				route.path, r.Body)
			require.True(v.T, i == 0 || allowed != refused, "%s differs from the route before", route.path)
			allowed = !refused
			has = true
		}
		return allowed, has
	}
}

const restTopics = "/ibmmq/rest/v2/messaging/qmgr/QM1/topic/"

// byREST tries the operations that IBM's REST API has.
func byREST(v harness.HTTPClient) accessPath {
	routes := map[string][]string{
		"put Q x": {"POST " + harness.RESTQ}, "put Q@QM1 x": {"POST " + harness.RESTPath("v1", "Q@QM1")},
		"put ALIAS x":              {"POST " + harness.RESTPath("v2", "ALIAS")},
		"put Q@FAR x":              {"POST " + harness.RESTPath("v3", "Q@FAR")},
		"get Q --skip-attachments": {"DELETE " + harness.RESTQ, "DELETE " + harness.RESTQ + "?wait=1"},
		"browse Q":                 {"GET " + harness.RESTQ, "GET " + harness.RESTQ + "list"},
		"browse FAR":               {"GET " + harness.RESTPath("v3", "FAR")},
		"put Q@* x":                {"POST " + harness.RESTPath("v3", "Q@*")},
		"publish t/a x":            {"POST " + restTopics + "t/a/message", "POST " + restTopics + "t%2Fa/message"},
		"publish other x":          {"POST " + restTopics + "other/message"},
	}
	return func(o operation) (allowed, has bool) {
		for i, route := range routes[o.args] {
			method, path, _ := strings.Cut(route, " ")
			r := v.With(harness.CSRFHeader, "").Do(method, path, "")
			refused := strings.Contains(r.Body, "privilege")
			require.Contains(v.T, map[bool][]int{true: {401, 403}, false: {200, 201, 204}}[refused], r.Status, "%s: %s",
				route, r.Body)
			require.True(v.T, i == 0 || allowed != refused, "%s differs from the route before", route)
			allowed = !refused
			has = true
		}
		return allowed, has
	}
}

// byHTTP has a client try an operation by both kinds of route, which must agree.
func byHTTP(v harness.HTTPClient) accessPath {
	return func(o operation) (allowed, has bool) {
		allowed, has = byJSON(v)(o)
		allowedByREST, inREST := byREST(v)(o)
		require.True(v.T, !has || !inREST || allowed == allowedByREST, "%q differs by REST", o.args)
		return allowed || allowedByREST, has || inREST
	}
}

// stompFrames are the operations that STOMP has.
var stompFrames = map[string][]string{
	"put Q x": {
		harness.SendTo("Q", "x"),
		harness.SendTo("Q", "x", "transaction:t"),
		harness.SendTo("Q", "x", "reply-to:/temp-queue/r"),
	},
	"put Q@QM1 x":              {harness.SendTo("Q@QM1", "x")},
	"put ALIAS x":              {harness.SendTo("ALIAS", "x")},
	"put Q@FAR x":              {harness.SendTo("Q@FAR", "x")},
	"get Q --skip-attachments": {harness.Frame("SUBSCRIBE", "", "id:1", "destination:/queue/Q")},

	"put Q@* x":       {harness.SendTo("Q@*", "x")},
	"publish other x": {harness.Frame("SEND", "x", "destination:/topic/other")},
	"publish t/a x": {
		harness.Frame("SEND", "x", "destination:/topic/t.a"),
		harness.Frame("SEND", "x", "destination:/topic/t/a", "transaction:t"),
	},
	"subscribe t/+ --wait 1ms": {
		harness.Frame("SUBSCRIBE", "", "id:1", "destination:/topic/t.*"),
		harness.Frame("SUBSCRIBE", "", "id:1", "destination:/topic/t.*", "durable:true", "x-queue-name:NAME"),
	},

	"put Q x --attach /etc/passwd": {harness.SendTo("Q", strings.Repeat("x", 300<<10))}, // which is cargo too
}

func bySTOMP(connect func() harness.STOMPClient) accessPath {
	return func(o operation) (allowed, has bool) {
		for i, frame := range stompFrames[o.args] {
			c := connect()
			frame = strings.Replace(frame, "NAME", rand.Text(), 1) // since a subscription is its first user's
			c.Send(harness.Frame("BEGIN", "", "transaction:t"),
				strings.Replace(frame, "\n", "\nreceipt:1\nack:client\nprefetch-count:1\n", 1))
			answer := c.Next()
			if answer.Command == "MESSAGE" {
				require.Equal(c.T, config.Fetch, o.needs)
				answer = c.Next()
			}
			refused := strings.Contains(answer.Body, "privilege")
			require.Equal(c.T, map[bool]string{true: "ERROR", false: "RECEIPT"}[refused], answer.Command, answer.Body)
			require.True(c.T, i == 0 || allowed != refused, "%.80q differs from the frame before", frame)
			allowed = !refused
			has = true
			_ = c.Close()
		}
		return allowed, has
	}
}

func byConsoleLink(t *testing.T, f harness.SecuredManager, groups ...uint32) accessPath {
	f.AdmitSystemUsers(t)
	link := f.Command("console")
	harness.AsOrdinaryUser(link, groups...)
	return byHTTP(harness.NewHTTPClient(t, f.Plain).SignedIn(harness.CodeIn(t, harness.Run(t, link).Stdout)))
}

// byClassic and byChannel have no administrators, and tell by what becomes of a message.
func byClassic(f harness.SecuredManager) accessPath {
	return func(o operation) (allowed, has bool) {
		if name, publishes := strings.CutPrefix(o.args, "publish "); publishes {
			classic := exec.Command("barge", "classic", f.WithUser, "topic="+strings.Fields(name)[0], "0")
			classic.Stdin = strings.NewReader("x")
			return harness.Run(f.T, classic).Status == 0, true
		}
		mode, has := map[string]string{"put Q x": "0", "get Q --skip-attachments": "1"}[o.args]
		if !has {
			return false, false
		}
		classic := exec.Command("barge", "classic", f.WithUser, "Q", mode)
		f.Barge("queue", "clear", "Q")
		f.Barge("put", "Q", "x")
		classic.Stdin = strings.NewReader("x")
		harness.Run(f.T, classic)
		return f.Depth("Q") != 1, true
	}
}

func byChannel(t *testing.T, f harness.SecuredManager) accessPath {
	partner := harness.StartManager(t, strings.Replace(harness.Sender(f.Plain), "'B'", "'QM1'", 1))
	return func(o operation) (allowed, has bool) {
		args := strings.Fields(o.args)
		if args[0] != "put" || strings.Contains(args[1], "@") {
			return false, false
		}
		args[1] += "@QM1"
		before := f.Depth(config.DeadLetterQueue)
		partner.Barge(args...)
		partner.AwaitDepth("QM1", 0)
		return f.Depth(config.DeadLetterQueue) == before, true
	}
}

func TestEveryPrivilegeAgainstEveryOperationOnEveryWayIn(t *testing.T) {
	t.Parallel()
	stranger, err := user.LookupId(strconv.Itoa(harness.Nobody))
	require.NoError(t, err)
	group, err := user.LookupGroupId("1")
	require.NoError(t, err)
	for _, way := range []struct {
		name, who string
		open      func(*testing.T, harness.SecuredManager) accessPath
	}{
		{
			"system user",
			stranger.Username,
			func(t *testing.T, f harness.SecuredManager) accessPath { return asSystemUser(t, f) },
		},
		{
			"system group",
			group.Name,
			func(t *testing.T, f harness.SecuredManager) accessPath { return asSystemUser(t, f, 1) },
		},
		{"nobody", config.Anonymous, func(_ *testing.T, f harness.SecuredManager) accessPath {
			return byCommand(f, nil, "--server", "barge://"+f.Plain)
		}},
		{"listener's user", "ann", func(_ *testing.T, f harness.SecuredManager) accessPath {
			return byCommand(f, nil, "--server", "barge://"+f.WithUser)
		}},
		{"password on loopback", "ann", func(_ *testing.T, f harness.SecuredManager) accessPath {
			return byCommand(f, nil, "--server", "barge://ann@"+f.Plain)
		}},
		{"password on TLS, in a group", "staff", func(_ *testing.T, f harness.SecuredManager) accessPath {
			return byCommand(f, nil, "--server", pinnedURL(f, "ann@"))
		}},
		{"certificate", "ann", func(_ *testing.T, f harness.SecuredManager) accessPath {
			return byCommand(f, nil, "--server", pinnedURL(f, ""), "--client-cert",
				f.Certificates.Issue("ann", "ann", harness.Year))
		}},
		{"HTTP as nobody", config.Anonymous, func(t *testing.T, f harness.SecuredManager) accessPath {
			return byHTTP(harness.NewHTTPClient(t, f.Plain))
		}},
		{"HTTP as the listener's user", "ann", func(t *testing.T, f harness.SecuredManager) accessPath {
			return byHTTP(harness.NewHTTPClient(t, f.WithUser))
		}},
		{"HTTPS with a password", "ann", func(_ *testing.T, f harness.SecuredManager) accessPath {
			return byHTTP(f.HTTPSClient("").As("ann", "sesame"))
		}},
		{"HTTPS with a certificate", "ann", func(_ *testing.T, f harness.SecuredManager) accessPath {
			return byHTTP(f.HTTPSClient(f.Certificates.Issue("ann", "ann", harness.Year)))
		}},
		{"console by password", "staff", func(t *testing.T, f harness.SecuredManager) accessPath {
			return byHTTP(harness.NewHTTPClient(t, f.Plain).As("ann", "sesame").SignedIn(""))
		}},
		{
			"console by link, in a system group",
			group.Name,
			func(t *testing.T, f harness.SecuredManager) accessPath { return byConsoleLink(t, f, 1) },
		},
		{"STOMP as nobody", config.Anonymous, func(t *testing.T, f harness.SecuredManager) accessPath {
			return bySTOMP(func() harness.STOMPClient { return harness.ConnectSTOMP(t, f.Plain) })
		}},
		{"STOMP on TLS with a password", "staff", func(_ *testing.T, f harness.SecuredManager) accessPath {
			return bySTOMP(func() harness.STOMPClient {
				return harness.STOMPOverTLS(f.HTTPSClient("")).Connect("login:ann", "passcode:sesame")
			})
		}},
		{"STOMP on a WebSocket as the listener's user", "ann", func(t *testing.T, f harness.SecuredManager) accessPath {
			return bySTOMP(func() harness.STOMPClient {
				return harness.STOMPOverWebSocket(harness.NewHTTPClient(t, f.WithUser)).Connect()
			})
		}},
		{"STOMP on a secure WebSocket with a certificate", "ann",
			func(_ *testing.T, f harness.SecuredManager) accessPath {
				v := f.HTTPSClient(f.Certificates.Issue("ann", "ann", harness.Year))
				return bySTOMP(func() harness.STOMPClient { return harness.STOMPOverWebSocket(v).Connect() })
			}},
		{"AMQP as nobody", config.Anonymous, func(t *testing.T, f harness.SecuredManager) accessPath {
			return byAMQP(t, harness.ConnectAMQP(t, f.Plain))
		}},
		{"AMQP on TLS with a password", "staff", func(t *testing.T, f harness.SecuredManager) accessPath {
			return byAMQP(t, harness.AMQPOverTLS(f.HTTPSClient("")).Connect(harness.SASLPlain("ann", "sesame")))
		}},
		{"AMQP with a certificate", "ann", func(t *testing.T, f harness.SecuredManager) accessPath {
			v := f.HTTPSClient(f.Certificates.Issue("ann", "ann", harness.Year))
			return byAMQP(t, harness.AMQPOverTLS(v).Connect(harness.SASLExternal))
		}},
		{"classic", "ann", func(_ *testing.T, f harness.SecuredManager) accessPath { return byClassic(f) }},
		{"channel", "ann", byChannel},
		{"MQI", "ann", byMQI},
	} {
		t.Run(way.name, func(t *testing.T) {
			t.Parallel()
			f := harness.StartSecuredManager(t)
			try := way.open(t, f)
			for _, privilege := range slices.Concat(config.QueuePrivileges, config.AdminPrivileges) {
				tryWith(t, f, try, way.name, way.who, privilege)
			}
			f.AwaitLog(`"message":"refused a caller"`)
		})
	}
}

// tryWith tries every operation while someone has one privilege.
func tryWith(t *testing.T, f harness.SecuredManager, try accessPath, way, who string, privilege config.Privilege) {
	grant := []string{"grant", who, "Q", string(privilege)}
	revoke := []string{"revoke", who, "Q"}
	if slices.Contains(config.AdminPrivileges, privilege) {
		grant[2], revoke[2] = "--admin", "--admin"
	}
	f.Barge(grant...)
	onTopics := privilege == config.Deliver || privilege == config.Fetch
	if onTopics {
		f.Barge("grant", who, "topic=t/#", string(privilege))
	}
	for _, o := range operations {
		want := o.allowedBy(privilege) && (way != "channel" || privilege != config.Unlimited)
		if want && o.args == "stop" {
			continue // another test lets that happen
		}
		if allowed, has := try(o); has {
			require.Equal(t, want, allowed, "%q with %s", o.args, privilege)
		}
	}
	f.Barge(revoke...)
	if onTopics {
		f.Barge("revoke", who, "topic=t/#")
	}
}
