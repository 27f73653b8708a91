package mqsc

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/bargemq/barge/config"
)

func TestSharedReceiverTiesANameToItsCertificate(t *testing.T) {
	const (
		rule     = "\nSET CHLAUTH(R) "
		backstop = "\nSET CHLAUTH(*) TYPE(ADDRESSMAP) ADDRESS(*) USERSRC(NOACCESS)"
		host     = rule + "TYPE(SSLPEERMAP) SSLPEER('CN=east.shop.invalid') "
		other    = rule + "TYPE(SSLPEERMAP) SSLPEER('CN=west.shop.invalid') USERSRC(CHANNEL)"
		east     = rule + "TYPE(QMGRMAP) QMNAME(EAST) USERSRC(CHANNEL) "
		west     = rule + "TYPE(QMGRMAP) QMNAME(WEST) USERSRC(CHANNEL) "
	)
	for _, c := range []struct {
		script, commonName string
		admitted           bool
	}{
		{"", "EAST", true},
		{"", "east", true},
		{"", "WEST", false},
		{"", "EAST.2", false},
		{"SSLPEER('O=Shop')", "WEST", false},
		{"SSLPEER('CN=*.shop.invalid')", "west.shop.invalid", false},
		{"SSLPEER('CN=west.*')", "west.shop.invalid", false},
		{"SSLPEER('CN=east.*')", "east.shop.invalid", true},
		{"SSLPEER('CN=mq1.shop.invalid')", "mq1.shop.invalid", true},
		{"BARGE('partner=EAST')", "mq1.shop.invalid", true},
		{"BARGE('ca=ca.pem', 'peers=CN=mq1')", "mq1", true},
		{"BARGE('ca=ca.pem', 'peers=CN=mq1', 'peers=CN=mq2')", "mq1", false},
		{host + "USERSRC(CHANNEL)", "east.shop.invalid", false},
		{host + "USERSRC(CHANNEL)" + backstop, "east.shop.invalid", true},
		{host + "MCAUSER('east')", "east.shop.invalid", true},
		{host + "USERSRC(CHANNEL)" + other + backstop, "west.shop.invalid", false},
		{east + backstop, "mq1", true},
		{east + west + backstop, "mq1", false},
		{east + "ADDRESS(10.1.0.7)" + west + "ADDRESS(10.1.0.8)" + backstop, "mq1", true},
	} {
		d := newDesk().apply(t, "DEFINE CHL(R) CHLTYPE(RCVR) SSLCIPH(ANY) "+c.script)
		d.apply(t, "SET AUTHREC PROFILE(Q) OBJTYPE(QUEUE) PRINCIPAL('east') AUTHADD(PUT)")
		rights := d.Rights()
		def := rights.Gate.Channel(d.Channels["R"], rights)
		v := visitor("", c.commonName)
		v.Manager = "EAST"
		err := config.NewGate(def.Rules).AdmitPartner(def, v)
		if c.admitted {
			require.NoError(t, err, "%s\n%s", c.script, c.commonName)
		} else {
			require.ErrorContains(t, err, "its CN must be the manager's name", "%s\n%s", c.script, c.commonName)
		}
	}
}

func TestAuthorityLockoutStaysUntilTheSameIsRemoved(t *testing.T) {
	const record = " AUTHREC PROFILE(Q) OBJTYPE(QUEUE) PRINCIPAL('app') "
	for commands, locked := range map[string]bool{
		"SET AUTHRMV(PUT) SLIP; SET AUTHRMV(BROWSE)":                     true,
		"SET AUTHRMV(PUT) SLIP; SET AUTHADD(NONE)":                       true,
		"SET AUTHRMV(PUT) SLIP; DELETE":                                  true,
		"SET AUTHRMV(PUT) SLIP; SET AUTHRMV(PUT)":                        false,
		"SET AUTHRMV(PUT) SLIP; SET AUTHRMV(ALLMQI)":                     false,
		"SET AUTHRMV(PUT,GET) SLIP; SET AUTHRMV(PUT)":                    true,
		"SET AUTHRMV(PUT,GET) SLIP; SET AUTHRMV(PUT); SET AUTHRMV(GET)":  false,
		"SET AUTHRMV(PUT) SLIP; SET AUTHRMV(GET) SLIP; SET AUTHRMV(GET)": true,
		"SET AUTHRMV(PUT) AUTHRMV(GET); SET AUTHRMV(PUT)":                true,
		"SET AUTHRMV(PTU); SET AUTHRMV(GET)":                             true,
		"SET AUTHRMV(PTU); SET AUTHRMV(ALL)":                             false,
		"SET AUTHADD(NONE) SLIP; SET AUTHADD(GET)":                       true,
		"SET AUTHADD(NONE) SLIP; SET AUTHADD(NONE)":                      false,
		"DELETE SLIP; SET AUTHRMV(GET)":                                  true,
		"DELETE SLIP; DELETE":                                            false,
	} {
		d := newDesk()
		for command := range strings.SplitSeq(commands, "; ") {
			verb, rest, _ := strings.Cut(command, " ")
			d.run(t, verb+record+rest)
		}
		require.Equal(t, locked, d.Rights().Gate.Locked("ANY") != nil, commands)
	}
}

func TestIncludedDefinitionSaysWhatItReplaces(t *testing.T) {
	dir := t.TempDir()
	for name, content := range map[string]string{
		"barge.toml": `include = ["more.toml", "site.mqsc"]
[[listener]]
name = "L"
allow = ["10.0.0.1"]
[[channel]]
name = "R"
type = "receiver"
allow = ["10.0.0.1"]
[[queue]]
name = "Q"`,
		"more.toml": "[[queue]]\nname = 'Q'",
		"site.mqsc": "ALTER CHL(R) CHLTYPE(RCVR) DESCR(X)\nDEFINE LISTENER(L) CONTROL(QMGR)\nDEFINE QL(NEW)",
	} {
		require.NoError(t, os.WriteFile(filepath.Join(dir, name), []byte(content), 0o600))
	}
	file, err := ReadFile(filepath.Join(dir, "barge.toml"), "")
	require.NoError(t, err)
	require.Len(t, file.Warnings, 2)
	require.Regexp(t, `more.toml:2:1: queue "Q" replaces the one in .*barge.toml`, file.Warnings[0])
	require.Regexp(t, `site.mqsc:2:1: DEFINE LISTENER\(L\) replaces .* changes its address, allow`, file.Warnings[1])
}
