package commands

import (
	"bufio"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/bargemq/barge/ipc/claim"
	"github.com/bargemq/barge/ipc/home"
	"github.com/bargemq/barge/test/harness"
	"github.com/bargemq/barge/test/site"
)

// An operator is an ordinary user who has sourced setmqenv, and whose usual place for managers is the test's own.
type operator struct {
	t          *testing.T
	tree, home string
	env        []string
}

func newOperator(t *testing.T) *operator {
	harness.NeedProgram(t, "bash")
	if others, _ := os.ReadDir(home.SystemRoot); len(others) > 0 {
		t.Skip("these commands would find the managers in " + home.SystemRoot)
	}
	top := harness.PublicDir(t)
	claims, err := os.MkdirTemp("/dev/shm", "barge-test-")
	require.NoError(t, err)
	o := &operator{t: t, tree: top + "/the operator's mqm", home: top + "/home"}
	require.NoError(t, os.Mkdir(o.home, 0o755))
	if os.Geteuid() == 0 {
		require.NoError(t, os.Chown(o.home, harness.Nobody, harness.Nobody))
		require.NoError(t, os.Chown(claims, harness.Nobody, harness.Nobody))
	}
	filled := harness.Run(t, exec.Command(harness.Checkout+"/init/mqm/fill", o.tree, harness.Bin()+"/barge", o.tree))
	require.Zero(t, filled.Status, filled.Stderr)
	o.env = append(os.Environ(), "HOME="+o.home, "XDG_STATE_HOME="+o.home, "TREE="+o.tree,
		claim.DirVariable+"="+claims, "MQSERVER=", "MQSAMP_USER_ID=", "LD_LIBRARY_PATH=")
	t.Cleanup(func() {
		logs, _ := filepath.Glob(o.home + "/barge/*/logs")
		for _, dir := range logs {
			harness.StopDetached(t, filepath.Dir(dir))
		}
		require.NoError(t, os.RemoveAll(claims))
	})
	return o
}

func (o *operator) shell(command string) *exec.Cmd {
	cmd := harness.AsOrdinaryUser(exec.Command("sh", "-c", `. "$TREE/bin/setmqenv"; `+command))
	cmd.Dir = o.home
	cmd.Env = o.env
	return cmd
}

// exits checks a command's status, and returns all that it printed.
func (o *operator) exits(status int, command string) string {
	o.t.Helper()
	outcome := harness.Run(o.t, o.shell("exec 2>&1; "+command))
	require.Equal(o.t, status, outcome.Status, "%s\n%s", command, outcome.Stdout)
	return outcome.Stdout
}

func (o *operator) says(status int, command, text string) {
	o.t.Helper()
	require.Contains(o.t, o.exits(status, command), text, command)
}

func (o *operator) prints(command, want string) {
	o.t.Helper()
	require.Equal(o.t, want, o.exits(0, command), command)
}

func TestIBMLifecycle(t *testing.T) {
	t.Parallel()
	o := newOperator(t)
	o.prints("dspmq", "")
	o.says(72, "dspmq -m A", "AMQ7048E")
	for _, command := range []string{"strmqm A", "strmqm", "endmqm A", "dltmqm A"} {
		o.says(16, command, "AMQ8118E")
	}
	o.says(20, "runmqsc A </dev/null 2>/dev/null", "AMQ8118E")
	o.says(72, "crtmqm 'a b'", "AMQ7048E")
	for _, flags := range []string{"-ll", "-ld /tmp", "-p x", "-p 70000", "-md ''", "-ic x", "B"} {
		o.says(36, "crtmqm "+flags+" A", "AMQ7024E")
	}
	o.says(71, "crtmqm -u 'no name' A", "no name")
	o.prints("dspmq", "") // none of those has left anything

	o.says(0, `crtmqm -q -c "Bob's (x) +" -u DEAD -lc -lf 16384 -h 500 A`, "in Barge: -lc, -lf, MAXHANDS.")
	o.says(8, "crtmqm A", "AMQ8110E")
	o.prints("crtmqm -z ../B", "")
	o.prints("dspmq -n -o default -s", fmt.Sprintf("%-58sSTATUS(ENDED NORMALLY) DEFAULT(NO)\n"+
		"%-58sSTATUS(ENDED NORMALLY) DEFAULT(YES)\n", "QMNAME(../B)", "QMNAME(A)"))
	o.says(40, "endmqm A", "AMQ8146E")
	o.says(20, "runmqsc </dev/null 2>/dev/null", "AMQ8146E")
	o.says(36, "strmqm -x A", `no "-x"`)

	o.prints("strmqm -z", "")
	o.says(5, "strmqm A", "running")
	o.says(5, "dltmqm A", "running")
	o.says(72, "endmqm", "a name is missing")
	o.prints("dspmq -a", fmt.Sprintf("%-58sSTATUS(Running)\n", "QMNAME(A)"))
	o.says(0, "dspmq -m A -o all -x", "INSTPATH("+o.tree+")")
	require.Regexp(t, `(?s)DEADQ\(DEAD\).*DESCR\(Bob's \(x\) \+\)`, o.exits(0, "echo DIS QMGR DESCR DEADQ | runmqsc"))
	o.says(20, "BARGE_DIR=barge/%2E.%2FB runmqsc </dev/null", "AMQ8146E")
	o.says(0, "endmqm -w A", "'A' ended.")
	o.says(0, "dspmq -m A", "STATUS(Ended normally)")

	o.exits(0, "mv barge/A/data/anchor anchor")
	o.exits(71, "strmqm A")
	o.says(0, "dspmq -m A", "STATUS(Ended unexpectedly)")
	o.exits(0, "mv anchor barge/A/data/anchor")

	o.prints("dltmqm -z A && dltmqm -z ../B && ls -A barge", "")
}

func TestCrtmqmDefinesAListener(t *testing.T) {
	t.Parallel()
	o := newOperator(t)
	_, port, err := net.SplitHostPort(site.FreeAddress())
	require.NoError(t, err)
	o.says(0, "crtmqm -p "+port+" A && strmqm A && echo 'DIS LSSTATUS(*)' | runmqsc A", "STATUS(RUNNING)")
	o.says(71, "crtmqm -p "+port+" B", port)
	o.prints("ls -A barge", "A\n")
}

func TestIBMCommandsOnAnothersManager(t *testing.T) {
	t.Parallel()
	m := harness.StartManager(t, "")
	m.AdmitSystemUsers(t)
	o := newOperator(t)
	o.says(0, "mkdir barge && ln -s "+string(m.Dir)+" barge/QM1 && dspmq", "STATUS(Running)")
	for _, command := range []string{"endmqm QM1", "dltmqm QM1", "dmpmqcfg -m QM1"} {
		o.says(119, command, "AMQ8135E")
	}
	m.KillOutright()
	harness.Until(t, "it has ended", func() bool { return !m.Dir.Running() })
	o.says(0, "dspmq", "STATUS(Ended unexpectedly)")
	o.says(119, "dltmqm QM1", "AMQ8135E")
}

func TestDltmqmDeletesOnlyAManager(t *testing.T) {
	t.Parallel()
	o := newOperator(t)
	o.exits(0, "mkdir disk outside && echo kept > outside/file && crtmqm -md disk -ld disk A")
	refused := func(name, why string) {
		t.Helper()
		before := o.exits(0, "find . | sort")
		o.says(71, "dltmqm "+name, why)
		o.prints("find . | sort", before)
	}
	o.says(72, "dltmqm", "a name is missing")
	o.says(72, "BARGE_DIR=barge/A dltmqm ''", "a name is missing")
	o.says(16, "dltmqm ..", "AMQ8118E")
	o.says(16, "dltmqm ../outside", "AMQ8118E")

	o.exits(0, "ln -s A barge/ALIAS; ln -s ../outside barge/OUT; mkdir -p barge/NOTES/data; : > barge/NOTES/data/mine")
	refused("ALIAS", "holds the manager A")
	refused("OUT", "nothing says")
	refused("NOTES", "nothing says")
	o.exits(0, ": > disk/A/payroll.csv")
	refused("A", "payroll.csv is not a file of Barge's own")
	o.exits(0, "rm disk/A/payroll.csv; mv disk/A/keys keys; ln -s ../../keys disk/A/keys")
	refused("A", "keys is not a file of Barge's own")
	o.exits(0, "rm disk/A/keys; ln -s ../../../outside disk/A/logs/link")

	lock, err := home.Dir(o.home + "/disk/A").TryLockDir() // as a restore has it
	require.NoError(t, err)
	o.says(5, "dltmqm A", "has locked")
	require.NoError(t, lock.Close())

	o.prints("dltmqm -z A && ls -A disk barge && cat outside/file", "barge:\nALIAS\nNOTES\nOUT\n\ndisk:\nkept\n")
}

func TestDltmqmLeavesAMountedDisk(t *testing.T) {
	if !harness.InOwnNamespace(t) {
		return
	}
	const name = "MOUNTED.IN.A.TEST"
	state := t.TempDir()
	logs := filepath.Join(state, "barge", name, "logs")
	require.NoError(t, os.MkdirAll(logs, 0o700))
	kept := harness.MountSmallDisk(t, logs, "1m") + "/kept"
	require.NoError(t, os.WriteFile(kept, nil, 0o600))
	dltmqm := exec.Command("barge", name)
	dltmqm.Args[0] = "dltmqm"
	dltmqm.Env = append(os.Environ(), "XDG_STATE_HOME="+state)
	harness.Run(t, dltmqm).RequireFailure(t, 71, "something is mounted on "+logs)
	require.FileExists(t, kept)
}

func TestRunmqscFlags(t *testing.T) {
	t.Parallel()
	m := harness.StartManager(t, "")
	script := harness.WriteFile(t, "s.mqsc", "DEFINE QLOCAL(A)\nALTER QLOCAL(GONE) MAXDEPTH(1)\nDIS QL(A) CURDEPTH\n")
	require.Equal(t, "3 MQSC commands read.\nNo commands have a syntax error.\n", m.Barge("mqsc", "-evf", script))
	require.NotContains(t, m.Barge("dump", "--format", "mqsc"), "QLOCAL('A')")

	report := harness.RunMQSC(t, m.Command("mqsc", "-e", "-f", script), 10, "DEFINE QLOCAL(UNREAD)")
	require.Contains(t, report, "\n\nAMQ8006I: Barge queue created.\nAMQ8147E")
	require.NotContains(t, report, " : ")
	harness.Run(t, m.Command("mqsc", "-f", script+".gone")).RequireFailure(t, 20, "no such file")
	harness.Run(t, m.Command("mqsc", "-f", "")).RequireFailure(t, 2, "--file is empty")

	report = harness.RunMQSC(t, exec.Command("barge", "mqsc", "-v", "-d", t.TempDir()), 10, strings.Join([]string{
		"ALTER QLOCAL(GONE) MAXDEPHT(1)",
		"ALTER CHANNEL(GONE) MCAUSER('app')",
		"DEFINE QLOCAL(B) LIKE(GONE) MAXDEPTH(x)",
		"STOP CHANNEL(GONE) MOOD(FORCE)",
		"DEFINE QLOCAL(C) CLUSTER(X)",
		"DELETE QLOCAL(GONE) PURGE",
	}, "\n"))
	require.Regexp(t, `(?s)MAXDEPTH\? \(line 1\).*\(line 3\).*\(line 4\).*Unsupported.*\(line 5\).*`+
		`3 commands have a syntax error.\nOne valid`, report)
}

func TestIBMAuthority(t *testing.T) {
	t.Parallel()
	o := newOperator(t)
	o.exits(0, `crtmqm -q A && strmqm && crtmqm B && strmqm B &&
		printf '%s\n' 'DEF QL(APP.IN)' 'DEF QL(APP.PAY)' "DEF TOPIC(T) TOPICSTR('t')" | runmqsc`)
	has := func(flags string, want ...string) {
		t.Helper()
		_, listed, _ := strings.Cut(o.exits(0, "dspmqaut "+flags), ":\n")
		require.Equal(t, strings.Join(want, " "), strings.Join(strings.Fields(listed), " "), flags)
	}
	o.exits(0, `setmqaut -n 'APP.**' -t q -g staff -p ann +allmqi -get &&
		setmqaut -m A -n APP.PAY -t queue -p ann -all +put && setmqaut -t topic -n T -p ann +sub &&
		setmqaut -t rqmname -n HQ -p ann +put && setmqaut -t qmgr -p bob -connect &&
		barge -m A group define till --members cy && barge -m A grant till APP.IN fetch`)
	has("-t q -n APP.IN -p ann", "browse", "put", "inq", "dsp")
	has("-t q -n APP.PAY -p ann", "put")
	has("-t q -n APP.PAY -g staff", "browse", "put", "inq", "dsp")
	has("-t q -n APP.IN -p cy", "get")
	has("-t q -n APP.IN -p root", "get", "browse", "put", "inq", "chg", "dsp")
	has("-t topic -n T -p ann", "sub")
	has("-t topic -n T -g staff")
	has("-t q -n 'APP.**' -p ann", "browse", "put", "inq", "dsp")
	has("-t rqmname -n HQ -p ann", "put")
	has("-t qmgr -p ann", "connect")
	has("-t qmgr -p bob")
	o.says(133, "dspmqaut -t q -n GONE -p ann", "AMQ7085E")

	before := o.exits(0, "dmpmqcfg -a")
	require.Equal(t, o.exits(0, "barge -m A dump --format mqsc"), before)
	for flags, status := range map[string]int{
		"-m GONE -t q -n Q -p ann +put": 72, "-t qmgr -n Q -p ann +inq": 145, "-t q -p ann +put": 146,
		"-n Q -p ann +put": 147, "-t x -n Q -p ann +put": 148, "-t q -n Q +put": 149, "-t q -n Q -p ann": 150,
		"-t q -n Q -p ann -putt": 151, "-t q -n Q -p ann +put -remove": 151,
		"-t q -n Q -p ann -g '' -put": 149, "-t q -n 'no name' -p ann +put": 71,
	} {
		o.exits(status, "setmqaut "+flags)
	}
	o.prints("dmpmqcfg", before)

	const awkward = `-t q -n APP.IN -p "x') GROUP('eve"` // to MQSC, and to a shell
	o.exits(0, "setmqaut "+awkward+" +put")
	has(awkward, "put")
	has("-t q -n APP.IN -g eve")

	o.says(0, "dmpmqcfg -o setmqaut 2>&1 >rights.sh", "GRANT(till), which setmqaut cannot express")
	o.exits(0, `sed "s/-m 'A'/-m B/" rights.sh | sh -e && dmpmqcfg -x object -t queue -n 'APP.*' | runmqsc B`)
	for _, part := range []string{"-o 1line -t queue", "-o 1line -t qmgr -x authrec"} {
		require.NotEmpty(t, o.exits(0, "dmpmqcfg "+part))
		o.prints("dmpmqcfg -m B "+part, o.exits(0, "dmpmqcfg "+part))
	}
	o.exits(0, "setmqaut -n APP.PAY -t q -p ann -remove")
	has("-t q -n APP.PAY -p ann", "browse", "put", "inq", "dsp")
}

func TestIBMSamples(t *testing.T) {
	t.Parallel()
	o := newOperator(t)
	host, port, err := net.SplitHostPort(site.FreeAddress())
	require.NoError(t, err)
	o.exits(0, fmt.Sprintf(`crtmqm -q A && strmqm && barge -m A user define app &&
		echo secret-word | barge -m A user password app && printf '%%s\n' 'DEF QL(Q) MAXDEPTH(3)' 'DEF QL(SHUT)' \
		'DEF CHL(APP) CHLTYPE(SVRCONN)' "DEF LISTENER(L) TRPTYPE(TCP) IPADDR('%s') PORT(%s) CONTROL(QMGR)" | runmqsc &&
		setmqaut -t q -n Q -p app +put +get`, host, port))
	remote := fmt.Sprintf("MQSERVER='APP/TCP/%s(%s)' ", host, port)
	asApp := remote + "MQSAMP_USER_ID=app "

	o.prints(`printf 'one\r\n\nnever\n' | "$TREE/samp/bin/amqsput" Q`,
		"Sample AMQSPUT0 start\ntarget queue is Q\nSample AMQSPUT0 end\n")
	o.says(0, `printf 'secret-word\ntwo\nthree\nfour' | `+asApp+"amqsputc Q A", "MQPUT ended with reason code 2053")
	o.says(0, "barge -m A browse Q --json", `"MQSTR"`)
	o.says(99, "amqsput", "Required parameter missing")
	o.says(0, "amqsget GONE", "MQOPEN ended with reason code 2085")
	o.says(0, "echo secret-word | "+asApp+"amqsget SHUT", "MQOPEN ended with reason code 2035")
	o.says(2035%256, "echo wrong | "+asApp+"amqsput Q", "MQCONNX ended with reason code 2035")
	o.says(2035%256, "echo secret-word | MQSAMP_USER_ID=app amqsput Q", "unset MQSAMP_USER_ID")
	o.says(2058%256, "echo secret-word | "+asApp+"amqsput Q B", "the manager there is A")
	o.says(2058%256, "amqsput Q B", "reason code 2058")
	o.says(2058%256, "amqsputc Q", "MQSERVER is")
	o.says(20, "echo wrong | "+remote+"runmqsc -c -u app A", "AMQ8135E")
	o.says(20, `printf 'secret-word\nDIS QL(SHUT) CURDEPTH' | `+remote+"runmqsc -c -u app A", "AMQ8135E")
	o.exits(0, "barge -m A grant app --admin display")
	o.says(0, `printf 'secret-word\nDIS QL(Q) CURDEPTH' | `+remote+"runmqsc -c -u app A", "CURDEPTH(3)")

	o.exits(0, "amqsget Q >/dev/full") // which must take nothing
	get := o.shell("exec amqsget Q")
	output, err := get.StdoutPipe()
	require.NoError(t, err)
	harness.StartInBackground(t, get)
	lines := bufio.NewReader(output)
	for _, want := range []string{"Sample AMQSGET0 start", "message <one\r>", "message <two>", "message <three>"} {
		line, err := lines.ReadString('\n')
		require.NoError(t, err)
		require.Equal(t, want+"\n", line)
	}
	harness.Until(t, "the queue is empty", func() bool {
		return strings.Contains(o.exits(0, "echo 'DIS QL(Q) CURDEPTH' | runmqsc"), "CURDEPTH(0)")
	})

	o.exits(0, "endmqm -i A")
	o.says(2059%256, "amqsput Q", "reason code 2059")
}

func TestSetmqenv(t *testing.T) {
	t.Parallel()
	o := newOperator(t)
	o.prints(`set -eu; . "$TREE/bin/setmqenv"; echo "$PATH"; printenv LD_LIBRARY_PATH MQ_INSTALLATION_PATH`,
		o.tree+"/bin:"+os.Getenv("PATH")+"\n"+o.tree+"/lib64\n"+o.tree+"\n")
	o.prints(`bash -euc '. "$TREE/bin/setmqenv" -r; echo "$PATH" ${LD_LIBRARY_PATH-none} ${MQ_FILE_PATH-none}'`,
		os.Getenv("PATH")+" none none\n")
}
