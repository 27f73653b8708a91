package test

import (
	"context"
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
	"github.com/bargemq/barge/test/site"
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

// A wayIn tries an operation, and says whether it was allowed, if the way has it at all.
type wayIn func(o operation) (allowed, has bool)

// A fortress is a manager with every kind of door.
type fortress struct {
	manager
	plain, staffed, overTLS string // listeners
	certificates            *authority
}

func newFortress(t *testing.T) fortress {
	f := fortress{plain: site.FreeAddress(), staffed: site.FreeAddress(), overTLS: site.FreeAddress(), certificates: newAuthority(t, "CA")}
	f.manager = startManager(t, oneQueue+fmt.Sprintf(`
[[queue]]
name = "ALIAS"
type = "alias"
target = "Q"
[[channel]]
name = "OUT"
type = "sender"
partner = "FAR"
allow = ["127.0.0.1"]
[[channel]]
name = "LINK"
type = "receiver"
user = "ann"
allow = ["127.0.0.1"]
[[user]]
name = "ann"
certificates = ["CN=ann,O=Shop"]
[[group]]
name = "staff"
members = ["ann"]
[[listener]]
name = "PLAIN"
address = %q
protocols = ["barge", "http", "stomp"]
[[listener]]
name = "STAFFED"
address = %q
user = "ann"
protocols = ["barge", "classic", "http", "stomp"]
[[listener]]
name = "TLS"
address = %q
protocols = ["barge", "http", "stomp"]
certificate = %q
ca = %q
crl = %q
`, f.plain, f.staffed, f.overTLS, f.certificates.issue("server", "server", year), f.certificates.ca, f.certificates.crl))
	f.setPassword("ann", "sesame")
	return f
}

func (m manager) setPassword(user, password string) {
	set := m.Command("user", "password", user)
	set.Stdin = strings.NewReader(password + "\r\n")
	o := run(m.t, set)
	require.Zero(m.t, o.status, o.stderr)
}

// byCommand runs operations with some flags, as whatever user dress makes it.
func (f fortress) byCommand(dress func(*exec.Cmd), flags ...string) wayIn {
	return func(o operation) (allowed, has bool) {
		args := slices.Concat(flags, strings.Fields(o.args))
		cmd := exec.Command("barge", args...)
		if strings.HasPrefix(o.args, "open") { // which only a program can
			cmd = exec.Command("/proc/self/exe", args...)
			cmd.Env = []string{openVariable + "=1"}
		}
		if cmd.Env = append(cmd.Env, "BARGE_PASSWORD=sesame"); dress != nil {
			dress(cmd)
		}
		result := run(f.t, cmd)
		refused := strings.Contains(result.stderr, "privilege")
		require.Contains(f.t, map[bool][]int{true: {1}, false: {0, 3, 6}}[refused], result.status, "%s: %s", o.args, result.stderr)
		return !refused, true
	}
}

const openVariable = "BARGE_TEST_OPEN"

// openAndExit is the test program's other life. Its arguments are byCommand's.
func openAndExit(args []string) {
	var options []client.DialOption
	if at := slices.Index(args, "--client-cert"); at > 0 {
		pair, _ := secure.LoadPair(args[at+1], args[at+1]) // without it, the dial fails
		options = append(options, client.WithTLS(&tls.Config{Certificates: []tls.Certificate{pair}}))
	} else if strings.Contains(args[1], "ann@") {
		options = append(options, client.WithPassword(os.Getenv("BARGE_PASSWORD")))
	}
	conn, err := client.Dial(context.Background(), args[1], options...)
	if err == nil {
		access := map[string]client.Access{"deliver": client.ToDeliver, "fetch": client.ToFetch, "exclusive": client.ToFetchExclusively, "browse": client.ToBrowse}
		var h *client.Handle
		if h, err = conn.Open(context.Background(), "Q", access[args[len(args)-1]]); err == nil {
			err = h.Close(context.Background())
		}
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	os.Exit(0)
}

func (f fortress) pinned(user string) string {
	return fmt.Sprintf("barges://%s%s?pin=%s", user, f.overTLS, secure.Pin(f.certificates.issued[filepath.Join(f.certificates.dir, "server")]))
}

func (f fortress) admitSystemUsers(t *testing.T) {
	if os.Geteuid() != 0 {
		lacks(t, "root, to act as a second user")
	}
	for dir := filepath.Dir(string(f.Dir)); dir != os.TempDir(); dir = filepath.Dir(dir) {
		require.NoError(t, os.Chmod(dir, 0o755))
	}
}

func (f fortress) asSystemUser(t *testing.T, groups ...uint32) wayIn {
	f.admitSystemUsers(t)
	return f.byCommand(func(cmd *exec.Cmd) { asOrdinaryUser(cmd, groups...) }, "-d", string(f.Dir))
}

// routes are the operations that HTTP has.
var routes = map[string][]struct{ method, path, body string }{
	"queue move Q --reason 1": {{"POST", "queues/Q/move", `{"reason": 1}`}},
	"browse Q":                {{"GET", "queues/Q/messages", ""}, {"GET", "queues/Q/messages/" + client.ID{1}.String() + "/body", ""}},
	"browse FAR":              {{"GET", "queues/FAR/messages", ""}},
	"queue show Q":            {{"GET", "queues/Q", ""}},
	"status":                  {{"GET", "status", ""}, {"GET", "manager", ""}},
	"queue list":              {{"GET", "queues", ""}},
	"channel list":            {{"GET", "channels", ""}},
	"channel show OUT":        {{"GET", "channels/OUT", ""}},
	"listener list":           {{"GET", "listeners", ""}},
	"channel stop OUT":        {{"POST", "channels/OUT/stop", ""}},
	"channel start OUT":       {{"POST", "channels/OUT/start", ""}, {"POST", "channels/OUT/restart", ""}},
}

func byJSON(v visitor) wayIn {
	return func(o operation) (allowed, has bool) {
		for i, route := range routes[o.args] {
			r := v.do(route.method, "/api/v1/"+route.path, route.body)
			refused := strings.Contains(r.body, "privilege")
			require.Contains(v.t, map[bool][]int{true: {401, 403}, false: {200, 404}}[refused], r.status, "%s: %s", route.path, r.body)
			require.True(v.t, i == 0 || allowed != refused, "%s differs from the route before", route.path)
			allowed, has = !refused, true
		}
		return allowed, has
	}
}

func (f fortress) byConsoleLink(t *testing.T, groups ...uint32) wayIn {
	f.admitSystemUsers(t)
	link := f.Command("console")
	asOrdinaryUser(link, groups...)
	return byHTTP(visit(t, f.plain).signedIn(codeIn(t, run(t, link).stdout)))
}

// byClassic and byChannel have no administrators, and tell by what becomes of a message.
func (f fortress) byClassic(o operation) (allowed, has bool) {
	mode, has := map[string]string{"put Q x": "0", "get Q --skip-attachments": "1"}[o.args]
	if !has {
		return false, false
	}
	classic := exec.Command("barge", "classic", f.staffed, "Q", mode)
	f.barge("queue", "clear", "Q")
	f.barge("put", "Q", "x")
	classic.Stdin = strings.NewReader("x")
	run(f.t, classic)
	return f.depth("Q") != 1, true
}

func (f fortress) byChannel(t *testing.T) wayIn {
	partner := startManager(t, strings.Replace(sender(f.plain), "'B'", "'QM1'", 1))
	return func(o operation) (allowed, has bool) {
		args := strings.Fields(o.args)
		if args[0] != "put" || strings.Contains(args[1], "@") {
			return false, false
		}
		args[1] += "@QM1"
		before := f.depth(config.DeadLetterQueue)
		partner.barge(args...)
		partner.awaitDepth("QM1", 0)
		return f.depth(config.DeadLetterQueue) == before, true
	}
}

func TestEveryPrivilegeAgainstEveryOperationOnEveryWayIn(t *testing.T) {
	t.Parallel()
	stranger, err := user.LookupId(strconv.Itoa(nobody))
	require.NoError(t, err)
	group, err := user.LookupGroupId("1")
	require.NoError(t, err)
	for _, way := range []struct {
		name, who string
		open      func(*testing.T, fortress) wayIn
	}{
		{"system user", stranger.Username, func(t *testing.T, f fortress) wayIn { return f.asSystemUser(t) }},
		{"system group", group.Name, func(t *testing.T, f fortress) wayIn { return f.asSystemUser(t, 1) }},
		{"nobody", config.Anonymous, func(_ *testing.T, f fortress) wayIn { return f.byCommand(nil, "--server", "barge://"+f.plain) }},
		{"listener's user", "ann", func(_ *testing.T, f fortress) wayIn { return f.byCommand(nil, "--server", "barge://"+f.staffed) }},
		{"password on loopback", "ann", func(_ *testing.T, f fortress) wayIn { return f.byCommand(nil, "--server", "barge://ann@"+f.plain) }},
		{"password on TLS, in a group", "staff", func(_ *testing.T, f fortress) wayIn { return f.byCommand(nil, "--server", f.pinned("ann@")) }},
		{"certificate", "ann", func(_ *testing.T, f fortress) wayIn {
			return f.byCommand(nil, "--server", f.pinned(""), "--client-cert", f.certificates.issue("ann", "ann", year))
		}},
		{"HTTP as nobody", config.Anonymous, func(t *testing.T, f fortress) wayIn { return byHTTP(visit(t, f.plain)) }},
		{"HTTP as the listener's user", "ann", func(t *testing.T, f fortress) wayIn { return byHTTP(visit(t, f.staffed)) }},
		{"HTTPS with a password", "ann", func(_ *testing.T, f fortress) wayIn { return byHTTP(f.visitOverTLS("").as("ann", "sesame")) }},
		{"HTTPS with a certificate", "ann", func(_ *testing.T, f fortress) wayIn {
			return byHTTP(f.visitOverTLS(f.certificates.issue("ann", "ann", year)))
		}},
		{"console by password", "staff", func(t *testing.T, f fortress) wayIn {
			return byHTTP(visit(t, f.plain).as("ann", "sesame").signedIn(""))
		}},
		{"console by link, in a system group", group.Name, func(t *testing.T, f fortress) wayIn { return f.byConsoleLink(t, 1) }},
		{"STOMP as nobody", config.Anonymous, func(t *testing.T, f fortress) wayIn {
			return bySTOMP(func() stompClient { return stomp(t, f.plain) })
		}},
		{"STOMP on TLS with a password", "staff", func(_ *testing.T, f fortress) wayIn {
			return bySTOMP(func() stompClient { return stompOverTLS(f.visitOverTLS("")).connect("login:ann", "passcode:sesame") })
		}},
		{"STOMP on a WebSocket as the listener's user", "ann", func(t *testing.T, f fortress) wayIn {
			return bySTOMP(func() stompClient { return stompOverWebSocket(visit(t, f.staffed)).connect() })
		}},
		{"STOMP on a secure WebSocket with a certificate", "ann", func(_ *testing.T, f fortress) wayIn {
			v := f.visitOverTLS(f.certificates.issue("ann", "ann", year))
			return bySTOMP(func() stompClient { return stompOverWebSocket(v).connect() })
		}},
		{"classic", "ann", func(_ *testing.T, f fortress) wayIn { return f.byClassic }},
		{"channel", "ann", func(t *testing.T, f fortress) wayIn { return f.byChannel(t) }},
	} {
		t.Run(way.name, func(t *testing.T) {
			t.Parallel()
			f := newFortress(t)
			try := way.open(t, f)
			for _, privilege := range slices.Concat(config.QueuePrivileges, config.AdminPrivileges) {
				grant, revoke := []string{"grant", way.who, "Q", string(privilege)}, []string{"revoke", way.who, "Q"}
				if slices.Contains(config.AdminPrivileges, privilege) {
					grant[2], revoke[2] = "--admin", "--admin"
				}
				f.barge(grant...)
				for _, o := range operations {
					want := o.allowedBy(privilege) && (way.name != "channel" || privilege != config.Unlimited)
					if want && o.args == "stop" {
						continue // another test lets that happen
					}
					if allowed, has := try(o); has {
						require.Equal(t, want, allowed, "%q with %s", o.args, privilege)
					}
				}
				f.barge(revoke...)
			}
			f.awaitLog(`"message":"refused a caller"`)
		})
	}
}
