package access

import (
	"crypto/tls"
	"errors"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/bargemq/barge/client"
	"github.com/bargemq/barge/ipc/admin"
	"github.com/bargemq/barge/ipc/home"
	"github.com/bargemq/barge/ipc/secure"
	"github.com/bargemq/barge/ipc/wire"
	"github.com/bargemq/barge/test/harness"
	"github.com/bargemq/barge/test/site"
)

func TestPasswordsAreThrottledKeptSecretAndEndWhatTheyLetIn(t *testing.T) {
	t.Parallel()
	f := harness.StartSecuredManager(t)
	f.Barge("grant", "ann", "Q", "all")
	ctx := harness.Context(t)
	login := func(user, password string) (*client.Conn, error) {
		return client.Dial(ctx, pinnedURL(f, user+"@"), client.WithPassword(password))
	}
	conn, err := login("ann", "sesame")
	require.NoError(t, err)
	r := conn.Receive("Q", client.ReceiveOptions{})
	require.NoError(t, r.Flush(ctx))
	f.SetPassword("ann", "barley")
	_, err = r.Next(ctx)
	require.ErrorIs(t, errors.Join(err, conn.Close()), client.ErrNotAuthorised)

	_, unknownUser := login("nobody", "guess-word")
	_, wrongPassword := login("ann", "guess-word")
	require.Equal(t, unknownUser, wrongPassword)
	harness.Eventually(t, func() error {
		_, _ = login("ann", "guess-word")
		conn, err := login("ann", "barley")
		if err == nil {
			return errors.Join(errors.New("it is not locked out yet"), conn.Close())
		}
		require.ErrorContains(t, err, "too many wrong passwords")
		return nil
	})
	f.AwaitLog("the user or the password is wrong")
	for _, text := range []string{
		f.Log(), f.Barge("dump"), f.Barge("user", "list", "--json"), f.Barge("user", "show", "ann"),
	} {
		require.NotRegexp(t, `sesame|barley|guess-word|\$2a\$`, text)
	}
	require.Regexp(t, `"user":"ann","from":"127.0.0.1:\d+ by listener TLS","error":"the user or the password is wrong`,
		f.Log())
	require.Regexp(t, `"user":"\w+","from":"process \d+","command":"grant.add","changes":\["set grant ann on Q`,
		f.Log())
	o := harness.Run(t, exec.Command("barge", "--server", "barge://ann:barley@"+f.Plain, "status"))
	o.RequireFailure(t, 2, "a password in an address")
	require.NotContains(t, o.Stderr, "barley")
}

func TestPasswordFileIsReadAtEachReload(t *testing.T) {
	t.Parallel()
	address := site.FreeAddress()
	m := harness.NewManager(t, harness.OpenToAll(address)+"[[user]]\nname = 'till'\npassword_file = 'till.txt'\n")
	write := func(password string) {
		require.NoError(t, os.WriteFile(filepath.Join(string(m.Dir), "till.txt"),
			[]byte("\ufeff"+password+"\r\n"), 0o600))
	}
	login := func(password string) error {
		conn, err := client.Dial(harness.Context(t), "barge://till@"+address, client.WithPassword(password))
		if err != nil {
			return err
		}
		return conn.Close()
	}
	write("one")
	m.MustStart()
	require.NoError(t, login("one"))
	require.Contains(t, harness.Run(t, m.Command("reload")).Stderr, "nothing changed")
	write("two")
	m.Barge("reload")
	require.ErrorIs(t, login("one"), client.ErrNotAuthorised)
	require.NoError(t, login("two"))
}

func TestPasswordIsNeitherSentNorTakenInTheClear(t *testing.T) {
	t.Parallel()
	own := harness.OwnAddress(t)
	_, port, _ := net.SplitHostPort(site.FreeAddress())
	address := net.JoinHostPort(own.String(), port)
	m := harness.StartManager(t,
		"[[user]]\nname = 'ann'\n[[listener]]\nname = 'L'\naddress = '"+address+"'\nallow = ['"+own.String()+"']")
	m.SetPassword("ann", "sesame")
	_, err := client.Dial(harness.Context(t), "barge://ann@"+address, client.WithPassword("sesame"))
	require.ErrorContains(t, err, "has not been sent")
	conn, err := net.Dial("tcp", address)
	require.NoError(t, err)
	_, err = wire.Greet(harness.Context(t), conn, wire.Hello{User: "ann", Secret: "sesame"})
	require.ErrorContains(t, errors.Join(err, conn.Close()), "only over TLS or loopback")
}

func TestClientCertificateIsAUserOnlyIfListedAndValid(t *testing.T) {
	t.Parallel()
	f := harness.StartSecuredManager(t)
	other := harness.NewAuthority(t, "Other")
	f.Barge("grant", "ann", "--admin", "unlimited")
	with := func(certificate string, args ...string) harness.Outcome {
		return harness.Run(t, exec.Command("barge", append([]string{
			"--server", "barges://" + f.OverTLS, "--server-ca", f.Certificates.CA, "--client-cert", certificate,
		}, args...)...))
	}
	good := f.Certificates.Issue("good", "ann", harness.Year)
	revoked := f.Certificates.Issue("revoked", "ann", harness.Year)
	forged := other.Issue("forged", "ann", harness.Year)
	pair, err := secure.LoadPair(revoked, revoked)
	require.NoError(t, err)
	conn, err := client.Dial(harness.Context(t), pinnedURL(f, ""),
		client.WithTLS(&tls.Config{Certificates: []tls.Certificate{pair}}))
	require.NoError(t, err)
	f.Certificates.Revoke(revoked)
	for certificate, want := range map[string]string{
		revoked: "has been revoked", forged: "is the wrong one",
		f.Certificates.Issue("old", "ann", -time.Hour):   "expired on",
		f.Certificates.Issue("bob", "bob", harness.Year): "not among the certificates of any user",
	} {
		with(certificate, "queue", "list").RequireFailure(t, 1, want)
	}
	_, err = conn.Get(harness.Context(t), "Q", site.Patience)
	require.ErrorIs(t, errors.Join(err, conn.Close()), client.ErrBadCertificate, "one that was connected")

	harness.Run(t, exec.Command("barge", "--server", "barges://"+f.OverTLS, "--server-ca", other.CA, "status")).
		RequireFailure(t, 1, "is not trusted")
	harness.Run(t, exec.Command("barge", "--server", "barges://"+f.OverTLS+"?pin="+secure.Pin(other.Certificate),
		"status")).RequireFailure(t, 1, "not the pinned one")
	harness.Run(t, exec.Command("barge", "--server", "barges://"+f.Plain, "status")).
		RequireFailure(t, 1, "does not speak TLS")
	f.Barge("user", "alter", "ann", "--certificates", secure.Pin(other.Issued[forged]), "--certificates",
		"CN=ann,O=Shop")
	require.Zero(t, with(forged, "queue", "list").Status)

	require.Equal(t, harness.Outcome{Stderr: "the manager is stopping\n"}, with(good, "stop"))
	status, err := f.Exit()
	require.NoError(t, err)
	require.Zero(t, status)
}

func TestProgramKeepsAQueuesGrantsAndTheyGoWithIt(t *testing.T) {
	t.Parallel()
	f := harness.StartSecuredManager(t)
	f.Barge("queue", "define", "MODEL", "--type", "model")
	f.Barge("grant", "ann", "MODEL", "fetch")
	ctx := harness.Context(t)
	ann := harness.Dial(t, "barge://"+f.WithUser)
	anyone := harness.Dial(t, "barge://"+f.Plain)
	made, err := ann.Open(ctx, "MODEL", client.ToFetch, client.Named("MINE"))
	require.NoError(t, err)
	require.NoError(t, ann.Grant(ctx, "MINE", "ANONYMOUS", client.MayDeliver, client.MayBrowse))
	grants, err := ann.Grants(ctx, "MINE")
	require.NoError(t, err)
	require.Equal(t, []client.Grant{
		{Who: "ANONYMOUS", Queue: "MINE", Privileges: []client.Privilege{client.MayDeliver, client.MayBrowse}},
		{Who: "ann", Queue: "MODEL", Privileges: []client.Privilege{client.MayFetch}},
	}, grants)

	h, err := anyone.Open(ctx, "MINE", client.ToBrowse)
	require.NoError(t, err)
	require.NoError(t, ann.Revoke(ctx, "MINE", "ANONYMOUS", client.MayBrowse))
	_, err = h.BrowseNext(ctx)
	require.ErrorIs(t, err, client.ErrNotAuthorised)
	info, err := ann.Inquire(ctx, "MINE")
	require.NoError(t, err)
	require.Equal(t, 1, info.Handles)
	require.NoError(t, made.Close(ctx))
	require.NotContains(t, f.Barge("grant"), "MINE")
}

func TestSilentCallersAreDroppedAndCrowdNobodyOut(t *testing.T) {
	t.Parallel()
	address := site.FreeAddress()
	harness.StartManager(t, harness.OpenToAll(address))
	var silent []net.Conn
	for range 4096 + 100 {
		conn, err := net.Dial("tcp", address)
		require.NoError(t, err)
		t.Cleanup(func() { require.NoError(t, conn.Close()) })
		silent = append(silent, conn)
	}
	_, err := harness.Dial(t, "barge://"+address).Put(harness.Context(t), "Q", harness.Text("x"))
	require.NoError(t, err)
	last := silent[len(silent)-1]
	require.NoError(t, last.SetDeadline(time.Now().Add(site.Patience)))
	_, err = io.ReadAll(last)
	require.NotErrorIs(t, err, os.ErrDeadlineExceeded)
}

func TestOnlyApplyHasADryRun(t *testing.T) {
	t.Parallel()
	m := harness.StartManager(t, harness.OneQueue)
	conn, welcome, err := m.Dir.Connect(harness.Context(t), home.ClientSocket, wire.Hello{})
	require.NoError(t, err)
	_, err = admin.Call[admin.Changed](harness.Context(t), admin.NewConn(conn, welcome),
		admin.Request{Verb: admin.DeleteQueue, Name: "Q", DryRun: true})
	require.ErrorContains(t, errors.Join(err, conn.Close()), "has no dry run")
	require.Zero(t, m.Depth("Q"))
}
