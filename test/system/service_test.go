//go:build system

package system

import (
	"regexp"
	"strconv"
	"testing"

	"github.com/stretchr/testify/require"
)

const (
	hqUnit = "barge@HQ.service"
	hqDir  = "/var/lib/barge/HQ"
	hqFile = hqDir + "/barge.toml"

	// The port needs a capability, and the ftok file is where PrivateTmp would hide it.
	hqDefinitions = `
[[listener]]
name = "MAIN"
address = "127.0.0.1:443"

[[queue]]
name = "ORDERS"

[[queue]]
name = "TILL"
type = "kernel"
key = 0x54494c4c

[[queue]]
name = "FEED"
type = "kernel"
ftok_path = "/tmp/feed"
ftok_id = 1
create = true
forward = "ORDERS"
`
	asNobody = "setpriv --reuid nobody --regid nogroup --clear-groups env -u HOME "
)

// showHQ returns the script that prints properties of HQ's unit, a line each.
func showHQ(properties ...string) (script string) {
	for _, property := range properties {
		script += "systemctl show --value --property " + property + " " + hqUnit + "\n"
	}
	return script
}

// bootHQ returns a machine with a package installed, and a service that holds two messages.
func bootHQ(t *testing.T, install string) machine {
	t.Parallel()
	m := boot(t)
	m.run(install)
	m.write(hqFile, hqDefinitions)
	m.run("touch /tmp/feed; barge -m HQ service install; barge service start; barge put ORDERS stored; barge put TILL held")
	return m
}

func (m machine) requireMessages() {
	m.t.Helper()
	m.prints("barge -m HQ browse ORDERS --all --lines; barge -m HQ browse TILL --all --lines", "stored\nheld")
}

func (m machine) requireHardened(unit string) {
	m.t.Helper()
	m.prints("systemd-analyze verify --man=no --recursive-errors=no '"+unit+"'", "")
	report := m.run("systemd-analyze security --no-pager '" + unit + "'")
	exposure, err := strconv.ParseFloat(regexp.MustCompile(`exposure level for \S+ (\S+)`).FindStringSubmatch(report)[1], 64)
	require.NoError(m.t, err)
	require.LessOrEqual(m.t, exposure, 3.0, report)
	m.t.Log("exposure:", exposure)
}

func TestServiceComesBack(t *testing.T) {
	m := bootHQ(t, installRelease)
	m.requireHardened(hqUnit)
	m.prints("ps -o user= -C barge-supervisor,barge-qmgr,barge-listener", "barge\nbarge\nbarge")
	const witnesses = "stat -c '%i %n' /run/barge-services/HQ/*.witness"
	before := m.run(witnesses)

	m.run("kill -KILL $(" + showHQ("MainPID") + ")")
	m.await(showHQ("NRestarts", "SubState"), "1\nrunning")
	m.requireMessages()

	m.run("barge service stop")
	m.fails("barge service status", 4, "stopped")
	require.Contains(t, m.run(asNobody+"barge ipcs"), "TILL@HQ")
	m.prints("ipcs -q | grep -c ^0x", "2") // and no control queue

	m.write("/etc/systemd/system/"+hqUnit+".d/quick.conf", "[Service]\nWatchdogSec=4")
	m.run("systemctl daemon-reload; barge service start")
	m.await(`test "$(`+showHQ("WatchdogTimestampMonotonic")+`)" -gt $(($(`+showHQ("ActiveEnterTimestampMonotonic")+`) + 500000)) && echo fed`, "fed")
	m.run("kill -STOP $(" + showHQ("MainPID") + ")")
	m.await(showHQ("NRestarts", "SubState"), "1\nrunning")
	require.Contains(t, m.run("journalctl -u "+hqUnit), "Watchdog timeout")
	m.requireMessages()
	m.prints(witnesses, before)

	m.run("barge put FEED forwarded; barge get ORDERS")
	m.prints("barge get ORDERS --wait 2m", "forwarded")
	require.Contains(t, m.run(asNobody+"barge service status --json"), `"state": "running"`)
}

func TestServiceReloadsAndFails(t *testing.T) {
	m := bootHQ(t, installRelease)
	pid := m.run(showHQ("MainPID"))
	m.write(hqFile, hqDefinitions+"[[queue]]\nname = 'NEW'")
	m.run("systemctl reload " + hqUnit + "; barge queue show NEW")

	m.write(hqFile, "[[queue]]\nflavor = 'X'")
	m.fails("systemctl reload "+hqUnit, 1, "failed")
	m.await("journalctl -u "+hqUnit+" | grep -q 'barge.toml:2.*flavor' && echo logged", "logged")
	m.fails("barge service restart", 2, "barge.toml:2")
	m.run("barge queue show NEW")
	m.prints(showHQ("MainPID"), pid)

	// A service that is to be restarted is "activating", never "failed".
	state := showHQ("ActiveState", "NRestarts")
	m.fails("systemctl restart "+hqUnit, 1, "failed")
	m.prints(state, "failed\n0")

	m.write(hqFile, hqDefinitions)
	m.run("cd " + hqDir + "; mv data/anchor /tmp; tr '\\0' x </tmp/anchor >data/anchor")
	m.fails("barge service start", 1, "cannot use "+hqDir+"/data/anchor")
	m.prints(state, "failed\n0")
	m.fails("barge service status", 4, "cannot use "+hqDir+"/data/anchor")

	// Root's own commands and files do not wedge it.
	m.run("cd " + hqDir + "; rm data/anchor run/lock; umask 077; cp /tmp/anchor data/; chown root barge.toml; chmod 600 barge.toml")
	m.fails("barge run", 1, "barge service start")
	m.fails("barge start", 1, "barge service start")
	m.fails("barge stop", 4, "no manager is running")
	m.run("barge service start")
	m.requireMessages()
	m.run("barge stop")
	m.await(state, "inactive\n0")
}

func TestServiceFailsWhenItsDataVanishes(t *testing.T) {
	m := bootHQ(t, installRelease)
	m.run("rm -r " + hqDir)
	m.await(showHQ("ActiveState", "NRestarts"), "failed\n0")
	m.fails("barge -m HQ service status", 4, "the service has failed")
	m.fails("barge -m HQ service start", 1, "did not start")
	m.run("test ! -e " + hqDir)
}

func TestUpgradeAndRemovalKeepMessages(t *testing.T) {
	m := bootHQ(t, installCandidate)
	running := "/proc/$(" + showHQ("MainPID") + ")/exe"
	m.write(hqFile, "half an edit")
	require.Contains(t, m.run("dpkg --compare-versions "+candidate+" lt "+release+"; "+installRelease), "not running the new version")
	m.prints("readlink "+running, "/usr/bin/barge-supervisor (deleted)")
	m.requireMessages()

	m.write(hqFile, hqDefinitions)
	m.run(installRelease)
	m.prints("readlink "+running, "/usr/bin/barge-supervisor")
	require.Contains(t, m.run("barge version"), "v1.0.0 ")
	m.requireMessages()

	m.run("dpkg --remove barge")
	m.fails("pgrep barge", 1, "")
	m.run(installRelease + "; barge service start")
	m.requireMessages()

	m.run("dpkg --purge barge")
	m.fails("pgrep barge", 1, "")
	m.prints("find /etc /usr -name '*barge*'", "")

	// The packaged unit serves without `barge service install`.
	m.run(installRelease + "; systemctl enable --now " + hqUnit)
	m.requireHardened(hqUnit)
	m.requireMessages()
	m.run("systemctl start barge@shop-1; barge -m shop-1 invite HQ --address 127.0.0.1:1414 --queues IN | barge -m HQ join; barge -m HQ put IN@shop-1 across")
	m.prints("barge -m shop-1 get IN --wait 2m", "across")
	m.run("barge -m HQ service uninstall")
	m.fails("barge -m HQ service status", 4, "not installed")
	m.run("barge -m shop-1 service status; test -s " + hqDir + "/data/anchor")
}

func TestPackageScriptsObeyPolicy(t *testing.T) {
	m := bootHQ(t, installCandidate)
	pid := m.run(showHQ("MainPID"))
	m.write("/usr/sbin/policy-rc.d", "#!/bin/sh\necho \"$@\" >>/tmp/asked; exit 101")
	require.Contains(t, m.run("chmod +x /usr/sbin/policy-rc.d; "+installRelease), "policy-rc.d forbids a restart")
	require.Contains(t, m.run("dpkg --remove barge"), "policy-rc.d forbids a stop")
	m.prints("cat /tmp/asked", hqUnit+" restart\n"+hqUnit+" stop")
	m.prints(showHQ("MainPID"), pid)

	m.run("sed -i s/101/0/ /usr/sbin/policy-rc.d; " + installRelease)
	m.prints("readlink /proc/$("+showHQ("MainPID")+")/exe", "/usr/bin/barge-supervisor")
	m.requireMessages()
}

// Debian's rpm knows nothing of what dpkg has installed, so it is not asked to check dependencies.
func TestRPMUpgradeAndErasureKeepMessages(t *testing.T) {
	install := func(version string) string {
		return "rpm --upgrade --nodeps /mnt/barge-" + version + "-1.$(uname -m).rpm"
	}
	m := bootHQ(t, install(candidate))
	m.prints("getent passwd barge | cut -d: -f6,7", "/var/lib/barge:/usr/sbin/nologin")
	m.run(install(release))
	m.prints("readlink /proc/$("+showHQ("MainPID")+")/exe", "/usr/bin/barge-supervisor")
	require.Contains(t, m.run("barge version"), "v1.0.0 ")
	m.requireMessages()

	m.run("rpm --erase barge")
	m.fails("pgrep barge", 1, "")
	m.prints("find /etc /usr -name '*barge*'", "")
	m.run(install(release) + "; barge -m HQ service install; barge service start")
	m.requireMessages()
}

func TestInstallLeavesNothingHalfMade(t *testing.T) {
	t.Parallel()
	m := boot(t)
	m.run("tar -C /usr/local --strip-components 1 -xf /mnt/" + releaseTarball + "; mkdir -m 700 /srv/closed; cp -r /usr/local/bin /srv/closed")
	m.write("/srv/broken/barge.toml", "[[queue]]\nflavor = 'X'")
	m.write("/srv/named/barge.toml", "include = ['/srv/closed/more.toml']")
	m.write("/srv/closed/more.toml", "")
	m.write("/srv/failing/systemctl", "#!/bin/sh\ntest $1 = show && exec /bin/systemctl \"$@\"")
	m.run("chmod +x /srv/failing/systemctl")
	const everything = "find /srv /var/lib/barge* /etc/systemd -printf '%p %U %G\\n' 2>&1 | sort; cat /etc/passwd /etc/group"
	before := m.run(everything)
	for _, c := range []struct {
		script string
		status int
		text   string
	}{
		{asNobody + "barge service install", 1, "sudo"},
		{"barge -d /srv/broken service install", 2, "barge.toml:2"},
		{"barge -d /srv/named service install", 2, "user barge cannot use the definitions"},
		{"barge -d /srv/closed/new/qm service install", 1, "user barge cannot reach"},
		{"/srv/closed/bin/barge service install", 1, "user barge cannot run"},
		{"barge -d /srv service install", 1, "not a manager's file"},
		{`barge -d '/srv/a"b' service install`, 1, "without quotes"},
		{"PATH=/srv/failing:$PATH barge service install", 1, "cannot install"},
		{"unshare --mount sh -c 'mount -t tmpfs tmpfs /run; barge service install'", 1, "no other init system"},
		{"barge service start", 1, "barge service install"},
		{"barge service uninstall", 1, "has no service"},
	} {
		m.fails(c.script, c.status, c.text)
		require.Equal(t, before, m.run(everything), c.script)
	}

	// A manager that root has been running becomes a service.
	m.run("barge start; barge queue define Q; barge put Q kept")
	m.fails("barge service install", 1, "`barge stop` it first")
	m.run("barge stop; barge service install")
	m.fails("barge service install", 1, "already installed")
	m.run("barge service start; barge service restart")
	m.prints("barge get Q", "kept")
}

func TestServiceAnywhereWithIPCOwner(t *testing.T) {
	t.Parallel()
	m := boot(t)
	const barge = "barge -d '/srv/caf\u00e9 100%i/a-b' "
	const define = barge + "queue define THEIRS --type kernel --key 0x1234 --owner nobody"
	m.run(installRelease + "; " + asNobody + `perl -e 'msgsnd(msgget(0x1234, 01600), pack("l! a*", 1, "private"), 0) or die'`)
	m.run(barge + "start; " + barge + "stop") // so that it takes over a directory that has been used
	m.run(barge + "service install; " + barge + "service start")
	m.fails(define, 1, "CAP_IPC_OWNER")

	m.run(barge + "service uninstall; " + barge + "service install --ipc-owner; " + barge + "service start; " + define)
	m.prints(barge+"get THEIRS", "private")
	m.requireHardened(m.run("basename /etc/systemd/system/barge@*"))
	require.Contains(t, m.run("barge ipcs"), "THEIRS@QM1")

	// A link in the directory's place does not give away what it leads to.
	m.run(barge + "service stop; mkdir /srv/roots; touch /srv/roots/file; cd /srv/caf*; mv a-b moved; ln -s /srv/roots a-b")
	m.run("! systemctl start $(basename /etc/systemd/system/barge@*)")
	require.Contains(t, m.run("stat -c %U /srv/roots/file"), "root")
}
