package test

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
	"github.com/bargemq/barge/test/site"
)

func TestPasswordsAreThrottledKeptSecretAndEndWhatTheyLetIn(t *testing.T) {
	t.Parallel()
	f := newFortress(t)
	f.barge("grant", "ann", "Q", "all")
	ctx := patient(t)
	login := func(user, password string) (*client.Conn, error) {
		return client.Dial(ctx, f.pinned(user+"@"), client.WithPassword(password))
	}
	conn, err := login("ann", "sesame")
	require.NoError(t, err)
	r := conn.Receive("Q", client.ReceiveOptions{})
	require.NoError(t, r.Flush(ctx))
	f.setPassword("ann", "barley")
	_, err = r.Next(ctx)
	require.ErrorIs(t, errors.Join(err, conn.Close()), client.ErrNotAuthorised)

	_, unknownUser := login("nobody", "guess-word")
	_, wrongPassword := login("ann", "guess-word")
	require.Equal(t, unknownUser, wrongPassword)
	eventually(t, func() error {
		_, _ = login("ann", "guess-word")
		conn, err := login("ann", "barley")
		if err == nil {
			return errors.Join(errors.New("it is not locked out yet"), conn.Close())
		}
		require.ErrorContains(t, err, "too many wrong passwords")
		return nil
	})
	f.awaitLog("the user or the password is wrong")
	for _, text := range []string{f.Log(), f.barge("dump"), f.barge("user", "list", "--json"), f.barge("user", "show", "ann")} {
		require.NotRegexp(t, `sesame|barley|guess-word|\$2a\$`, text)
	}
	require.Regexp(t, `"user":"ann","from":"127.0.0.1:\d+ by listener TLS","error":"the user or the password is wrong`, f.Log())
	require.Regexp(t, `"user":"\w+","from":"process \d+","command":"grant.add","changes":\["set grant ann on Q`, f.Log())
	o := run(t, exec.Command("barge", "--server", "barge://ann:barley@"+f.plain, "status"))
	o.requireFailure(t, 2, "a password in an address")
	require.NotContains(t, o.stderr, "barley")
}

func TestPasswordFileIsReadAtEachReload(t *testing.T) {
	t.Parallel()
	address := site.FreeAddress()
	m := newManager(t, openToAll(address)+"[[user]]\nname = 'till'\npassword_file = 'till.txt'\n")
	write := func(password string) {
		require.NoError(t, os.WriteFile(filepath.Join(string(m.Dir), "till.txt"), []byte("\ufeff"+password+"\r\n"), 0o600))
	}
	login := func(password string) error {
		conn, err := client.Dial(patient(t), "barge://till@"+address, client.WithPassword(password))
		if err != nil {
			return err
		}
		return conn.Close()
	}
	write("one")
	m.start()
	require.NoError(t, login("one"))
	require.Contains(t, run(t, m.Command("reload")).stderr, "nothing changed")
	write("two")
	m.barge("reload")
	require.ErrorIs(t, login("one"), client.ErrNotAuthorised)
	require.NoError(t, login("two"))
}

// ownAddress returns one of this host's that is not loopback.
func ownAddress(t *testing.T) (own net.IP) {
	addresses, err := net.InterfaceAddrs()
	require.NoError(t, err)
	for _, a := range addresses {
		if ip := a.(*net.IPNet).IP; ip.To4() != nil && !ip.IsLoopback() {
			own = ip
		}
	}
	if own == nil {
		t.Skip("this host has only loopback")
	}
	return own
}

func TestPasswordIsNeitherSentNorTakenInTheClear(t *testing.T) {
	t.Parallel()
	own := ownAddress(t)
	_, port, _ := net.SplitHostPort(site.FreeAddress())
	address := net.JoinHostPort(own.String(), port)
	m := startManager(t, "[[user]]\nname = 'ann'\n[[listener]]\nname = 'L'\naddress = '"+address+"'\nallow = ['"+own.String()+"']")
	m.setPassword("ann", "sesame")
	_, err := client.Dial(patient(t), "barge://ann@"+address, client.WithPassword("sesame"))
	require.ErrorContains(t, err, "has not been sent")
	conn, err := net.Dial("tcp", address)
	require.NoError(t, err)
	_, err = wire.Greet(patient(t), conn, wire.Hello{User: "ann", Secret: "sesame"})
	require.ErrorContains(t, errors.Join(err, conn.Close()), "only over TLS or loopback")
}

func TestClientCertificateIsAUserOnlyIfListedAndValid(t *testing.T) {
	t.Parallel()
	f, other := newFortress(t), newAuthority(t, "Other")
	f.barge("grant", "ann", "--admin", "unlimited")
	with := func(certificate string, args ...string) outcome {
		return run(t, exec.Command("barge", append([]string{"--server", "barges://" + f.overTLS, "--server-ca", f.certificates.ca, "--client-cert", certificate}, args...)...))
	}
	good, revoked, forged := f.certificates.issue("good", "ann", year), f.certificates.issue("revoked", "ann", year), other.issue("forged", "ann", year)
	pair, err := secure.LoadPair(revoked, revoked)
	require.NoError(t, err)
	conn, err := client.Dial(patient(t), f.pinned(""), client.WithTLS(&tls.Config{Certificates: []tls.Certificate{pair}}))
	require.NoError(t, err)
	f.certificates.revoke(revoked)
	for certificate, want := range map[string]string{
		revoked: "has been revoked", forged: "is the wrong one",
		f.certificates.issue("old", "ann", -time.Hour): "expired on", f.certificates.issue("bob", "bob", year): "not among the certificates of any user",
	} {
		with(certificate, "queue", "list").requireFailure(t, 1, want)
	}
	_, err = conn.Get(patient(t), "Q", site.Patience)
	require.ErrorIs(t, errors.Join(err, conn.Close()), client.ErrBadCertificate, "one that was connected")

	run(t, exec.Command("barge", "--server", "barges://"+f.overTLS, "--server-ca", other.ca, "status")).requireFailure(t, 1, "is not trusted")
	run(t, exec.Command("barge", "--server", "barges://"+f.overTLS+"?pin="+secure.Pin(other.own), "status")).requireFailure(t, 1, "not the pinned one")
	run(t, exec.Command("barge", "--server", "barges://"+f.plain, "status")).requireFailure(t, 1, "does not speak TLS")
	f.barge("user", "alter", "ann", "--certificates", secure.Pin(other.issued[forged]), "--certificates", "CN=ann,O=Shop")
	require.Zero(t, with(forged, "queue", "list").status)

	require.Equal(t, outcome{stderr: "the manager is stopping\n"}, with(good, "stop"))
	status, err := f.Exit()
	require.NoError(t, err)
	require.Zero(t, status)
}

func TestProgramKeepsAQueuesGrantsAndTheyGoWithIt(t *testing.T) {
	t.Parallel()
	f := newFortress(t)
	f.barge("queue", "define", "MODEL", "--type", "model")
	f.barge("grant", "ann", "MODEL", "fetch")
	ctx, ann, anyone := patient(t), dial(t, "barge://"+f.staffed), dial(t, "barge://"+f.plain)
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
	require.NotContains(t, f.barge("grant"), "MINE")
}

func TestSilentCallersAreDroppedAndCrowdNobodyOut(t *testing.T) {
	t.Parallel()
	address := site.FreeAddress()
	startManager(t, openToAll(address))
	var silent []net.Conn
	for range 4096 + 100 {
		conn, err := net.Dial("tcp", address)
		require.NoError(t, err)
		t.Cleanup(func() { require.NoError(t, conn.Close()) })
		silent = append(silent, conn)
	}
	_, err := dial(t, "barge://"+address).Put(patient(t), "Q", text("x"))
	require.NoError(t, err)
	last := silent[len(silent)-1]
	require.NoError(t, last.SetDeadline(time.Now().Add(site.Patience)))
	_, err = io.ReadAll(last)
	require.NotErrorIs(t, err, os.ErrDeadlineExceeded)
}

func TestOnlyApplyHasADryRun(t *testing.T) {
	t.Parallel()
	m := startManager(t, oneQueue)
	conn, welcome, err := m.Dir.Connect(patient(t), home.ClientSocket, wire.Hello{})
	require.NoError(t, err)
	_, err = admin.Call[admin.Changed](patient(t), admin.NewConn(conn, welcome), admin.Request{Verb: admin.DeleteQueue, Name: "Q", DryRun: true})
	require.ErrorContains(t, errors.Join(err, conn.Close()), "has no dry run")
	require.Zero(t, m.depth("Q"))
}
