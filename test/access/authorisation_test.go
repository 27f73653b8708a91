package access

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/bargemq/barge/client"
	"github.com/bargemq/barge/test/harness"
)

func asAnn(f harness.SecuredManager, args ...string) *exec.Cmd {
	return exec.Command("barge", append([]string{"--server", "barge://" + f.WithUser}, args...)...)
}

func TestCreatorTouchesOnlyTheGrantsThatGoWithHerQueue(t *testing.T) {
	t.Parallel()
	for _, permanent := range []string{"false", "true"} {
		f := harness.StartSecuredManager(t)
		f.Barge("queue", "define", "MODEL", "--type", "model", "--permanent="+permanent)
		f.Barge("grant", "ann", "MODEL", "fetch")
		f.Barge("grant", "ann", "PAYROLL", "fetch")
		f.Barge("grant", "bob", "PAYROLL", "deliver")
		ctx := harness.Context(t)
		ann := harness.Dial(t, "barge://"+f.WithUser)
		made, err := ann.Open(ctx, "MODEL", client.ToFetch, client.Named("PAYROLL"))
		require.NoError(t, err)
		require.ErrorIs(t, ann.Grant(ctx, "PAYROLL", "ann", client.MayDeliver, client.MaySetSec),
			client.ErrNotAuthorised)
		require.ErrorIs(t, ann.Revoke(ctx, "PAYROLL", "bob"), client.ErrNotAuthorised)
		require.NoError(t, ann.Grant(ctx, "PAYROLL", "staff", client.MayDeliver, client.MaySetSec))
		require.NoError(t, ann.Grant(ctx, "PAYROLL", "eve", client.MayDeliver))

		// An administrator's lasting grant takes on nothing of hers, and is then beyond her reach.
		f.MQSC("SET AUTHREC PROFILE(PAYROLL) OBJTYPE(QUEUE) PRINCIPAL('eve') AUTHADD(BROWSE)")
		require.ErrorIs(t, ann.Revoke(ctx, "PAYROLL", "eve"), client.ErrNotAuthorised)

		require.NoError(t, made.CloseAndDelete(ctx))
		f.Barge("queue", "define", "PAYROLL")
		left := strings.Join(strings.Fields(f.Barge("grant", "--queue", "PAYROLL")), " ")
		require.Equal(t, "WHO ON PRIVILEGES SOURCE ann PAYROLL fetch command bob PAYROLL deliver command "+
			"eve PAYROLL browse command", left)
	}
}

func TestGrantThatRacesWithItsQueuesEndDoesNotOutliveIt(t *testing.T) {
	t.Parallel()
	f := harness.StartSecuredManager(t)
	f.Barge("queue", "define", "MODEL", "--type", "model")
	f.Barge("grant", "ann", "MODEL", "fetch")
	ctx := harness.Context(t)
	creator := harness.Dial(t, "barge://"+f.WithUser)
	var granters []*client.Conn
	for range 3 {
		granters = append(granters, harness.Dial(t, "barge://"+f.WithUser))
	}
	for range 100 {
		made, err := creator.Open(ctx, "MODEL", client.ToFetch, client.Named("PAYROLL"))
		require.NoError(t, err)
		var racing sync.WaitGroup
		answered := make(chan struct{}, len(granters))
		for _, conn := range granters {
			racing.Go(func() {
				_ = conn.Grant(ctx, "PAYROLL", "eve", client.MayFetch) // which may come too late
				answered <- struct{}{}
				_ = conn.Grant(ctx, "PAYROLL", "eve", client.MayBrowse)
			})
		}
		<-answered
		require.NoError(t, made.Close(ctx))
		racing.Wait()
	}
	require.NotContains(t, f.Barge("grant"), "PAYROLL")
}

func TestCommandIsRefusedIfItsRightGoesWhileItRuns(t *testing.T) {
	t.Parallel()
	f := harness.StartSecuredManager(t)
	f.Barge("grant", "ann", "--admin", "unlimited")
	pipe := filepath.Join(t.TempDir(), "password")
	require.NoError(t, syscall.Mkfifo(pipe, 0o600))
	define := asAnn(f, "user", "define", "eve", "--password-file", pipe)
	var said strings.Builder
	define.Stderr = &said
	require.NoError(t, define.Start())
	password, err := os.OpenFile(pipe, os.O_WRONLY, 0) // which waits until qmgr reads
	require.NoError(t, err)
	f.Barge("revoke", "ann", "--admin")
	_, err = password.WriteString("sesame\n")
	require.NoError(t, err)
	require.NoError(t, password.Close())
	require.Error(t, define.Wait())
	require.Contains(t, said.String(), "only an administrator")
	require.NotContains(t, f.Barge("user", "list"), "eve")
}

func TestScriptShowsNothingOnceItsCallerMayNotLook(t *testing.T) {
	t.Parallel()
	f := harness.StartSecuredManager(t)
	f.Barge("grant", "staff", "--admin", "unlimited")
	shown := harness.RunMQSC(t, asAnn(f, "mqsc"), 10, "DEFINE GROUP('staff') BARGE('members=bob')\nDISPLAY QL(Q)")
	require.Contains(t, shown, "AMQ8135E")
	require.NotContains(t, shown, "CURDEPTH")
}

func TestHolderOfOneQueueHearsOfNoOther(t *testing.T) {
	t.Parallel()
	const others = "[[queue]]\nname = 'SECRET.FULL'\n[[queue]]\nname = 'SECRET.DRAINED'\n"
	f := harness.StartSecuredManager(t)
	file, err := os.ReadFile(f.Dir.Config())
	require.NoError(t, err)
	require.NoError(t, os.WriteFile(f.Dir.Config(), append(file, others...), 0o600))
	f.Barge("reload")
	f.Barge("put", "SECRET.FULL", "x")
	f.Barge("put", "SECRET.DRAINED", "x")
	f.Barge("grant", "ann", "Q", "setprop,setsec,deliver")
	require.NoError(t, os.WriteFile(f.Dir.Config(), file, 0o600))
	require.Contains(t, harness.Run(t, f.Command("reload")).Stderr, "SECRET.FULL is no longer defined")
	f.Barge("get", "SECRET.DRAINED")
	for _, args := range []string{"queue alter Q --max-depth 7", "revoke ann Q deliver"} {
		o := harness.Run(t, asAnn(f, strings.Fields(args)...))
		require.Zero(t, o.Status, o.Stderr)
		require.NotRegexp(t, "SECRET|LINK", o.Stdout+o.Stderr)
	}
}

func TestProgramsGrantsLeaveRoomForAdministrators(t *testing.T) {
	t.Parallel()
	f := harness.StartSecuredManager(t)
	file, err := os.ReadFile(f.Dir.Config())
	require.NoError(t, err)
	for n := range 26_950 {
		file = fmt.Appendf(file, "[[group]]\nname = 'g%d'\n", n)
	}
	require.NoError(t, os.WriteFile(f.Dir.Config(), file, 0o600))
	f.Barge("reload", "--timeout", "5m") // the race detector makes so large a file slow
	f.Barge("grant", "ann", "Q", "setsec")
	ctx := harness.Context(t)
	ann := harness.Dial(t, "barge://"+f.WithUser)
	for n := 0; n < 50 && err == nil; n++ {
		err = ann.Grant(ctx, "Q", fmt.Sprint("nobody", n), client.MayBrowse)
	}
	require.ErrorContains(t, err, "only an administrator may add")
	require.NoError(t, ann.Grant(ctx, "Q", "nobody0", client.MayFetch), "which adds no object")
	f.Barge("queue", "define", "MORE")
	f.Barge("grant", "bob", "MORE", "fetch")
	require.NoError(t, ann.Revoke(ctx, "Q", "nobody0"))
}

func TestHolderOfSetsecIsNotToldWhichUsersExist(t *testing.T) {
	t.Parallel()
	f := harness.StartSecuredManager(t)
	require.Contains(t, harness.Run(t, f.Command("grant", "ghost", "Q", "browse")).Stderr, "ghost is no user")
	f.Barge("grant", "ann", "Q", "setsec")
	o := harness.Run(t, asAnn(f, "grant", "phantom", "Q", "browse"))
	require.Zero(t, o.Status)
	require.NotContains(t, o.Stderr, "no user")
}
