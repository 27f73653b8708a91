package doctor

import (
	"testing"
	"testing/fstest"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/bargemq/barge/config"
)

// These are the hosts that a test cannot make. The rest are in test/commands/doctor_test.go.

func examOf(files map[string]string) *exam {
	host := fstest.MapFS{}
	for path, text := range files {
		host[path] = &fstest.MapFile{Data: []byte(text)}
	}
	return newExam(Patient{Host: host})
}

func TestRemoveIPC(t *testing.T) {
	const logind, main, dropIn = "run/systemd/seats/seat0", "etc/systemd/logind.conf", "usr/lib/systemd/logind.conf.d/9.conf"
	for name, c := range map[string]struct {
		uid   uint32
		owner string
		files map[string]string
		want  Verdict
	}{
		"by default":         {54321, "", map[string]string{logind: "", main: "#RemoveIPC=no"}, Attention},
		"no logind":          {54321, "", nil, OK},
		"system user":        {999, "", map[string]string{logind: ""}, OK},
		"given to a user":    {0, "54321", map[string]string{logind: ""}, Attention},
		"given to root":      {54321, "root", map[string]string{logind: ""}, OK},
		"lingering":          {54321, "", map[string]string{logind: "", "var/lib/systemd/linger/54321": ""}, OK},
		"turned off":         {54321, "", map[string]string{logind: "", main: "[Login]\nRemoveIPC = no\n"}, OK},
		"and then turned on": {54321, "", map[string]string{logind: "", main: "RemoveIPC=no", dropIn: "RemoveIPC=yes"}, Attention},
	} {
		e := examOf(c.files)
		e.uid, e.catalog.Queues["K"] = c.uid, config.Queue{Name: "K", Type: config.Kernel, Owner: c.owner}
		e.removeIPC()
		require.Equal(t, c.want, e.findings[0].Verdict, name)
	}
}

func TestFileSystems(t *testing.T) {
	for mounted, want := range map[string]Verdict{
		`/srv/a\040b xfs rw`:            OK,
		`/srv/a tmpfs rw`:               OK, // which is not above the store
		`/srv/a\040b ext4 rw,nobarrier`: Attention,
		`/srv ext4 ro`:                  Attention,
		`/srv btrfs rw`:                 Note,
		`/srv zfs rw`:                   Note,
		`/srv nfs4 rw`:                  Note,
		`/ overlay rw`:                  Note,
	} {
		e := examOf(map[string]string{"proc/self/mounts": "/dev/sda / ext4 rw 0 0\nnone " + mounted + " 0 0\n"})
		e.fileSystem(e.mountOf("/srv/a b/data"))
		require.Equal(t, want, e.findings[0].Verdict, mounted)
	}
}

func TestSyncs(t *testing.T) {
	e := examOf(nil)
	e.syncs(time.Microsecond, nil)
	e.syncs(time.Millisecond, nil)
	e.syncs(time.Second, nil)
	e.syncs(0, unix.EIO)
	for i, want := range []Verdict{Attention, OK, Note, Attention} {
		require.Equal(t, want, e.findings[i].Verdict, e.findings[i].Text)
	}
}
