//go:build system

package mqi

import (
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/bargemq/barge/test/harness"
	"github.com/bargemq/barge/test/site"
)

// An entry is one of a channel table's.
type entry struct{ address, cipher, peer string }

func channelTable(t *testing.T, entries ...entry) string {
	var all []string
	for _, e := range entries {
		host, port, err := net.SplitHostPort(e.address)
		require.NoError(t, err)
		all = append(all, fmt.Sprintf(`{"name": "APP", "type": "clientConnection",
			"clientConnection": {"connection": [{"host": %q, "port": %s}], "queueManager": "QM1"},
			"transmissionSecurity": {"cipherSpecification": %q, "certificatePeerName": %q}}`,
			host, port, e.cipher, e.peer))
	}
	return harness.WriteFile(t, "table.json", "\ufeff{\"channel\": [\r\n"+strings.Join(all, ",")+"]}")
}

func TestWaysToConnect(t *testing.T) {
	t.Parallel()
	call := harness.BuildMQI(t, memoryChecked).Compile(t, "call")
	f := harness.StartSecuredManager(t)
	f.Barge("grant", "ann", "Q", "deliver")
	state := t.TempDir()
	require.NoError(t, os.Mkdir(state+"/barge", 0o700))
	require.NoError(t, os.Symlink(string(f.Dir), state+"/barge/QM1"))
	require.NoError(t, os.Symlink("QM1", state+"/barge/.default"))
	var (
		nobody    = site.FreeAddress()
		table     = channelTable(t, entry{nobody, "ANY", ""}, entry{f.WithUser, "", ""})
		trusting  = harness.KeyRepository(t, f.Certificates.CA)
		asAnn     = harness.KeyRepository(t, f.Certificates.Issue("ann", "ann", harness.Year), f.Certificates.CA)
		another   = harness.KeyRepository(t, harness.NewAuthority(t, "other").CA)
		password  = " CD_USER=ann CD_PASSWORD=sesame"
		inClear   = "CD_ADDRESS=" + harness.ConnectionName(f.Plain)
		overTLS   = "CD_CIPHER=ANY_TLS12 CD_ADDRESS=" + harness.ConnectionName(f.OverTLS)
		server    = "MQSERVER=APP/TCP/"
		withFiles = overTLS + " CD_REPOSITORY="
	)
	for _, way := range []struct{ name, manager, env, want string }{
		{"by name", "QM1", "XDG_STATE_HOME=" + state, ""},
		{"the default", "", "XDG_STATE_HOME=" + state, ""},
		{"an unknown name", "../QM1", "XDG_STATE_HOME=" + state, "reason 2058"},
		{"another's directory", "OTHER", at(f.Manager)[0], "reason 2058"},
		{"a stopped manager", "", "BARGE_DIR=" + t.TempDir(), "reason 2059"},
		{"MQSERVER", "QM1", server + harness.ConnectionName(nobody, f.WithUser), ""},
		{"MQSERVER, with no answer", "", server + harness.ConnectionName(nobody), "reason 2538"},
		{"MQSERVER, with no grant", "*ANY", server + harness.ConnectionName(f.Plain), "reason 2035"},
		{"MQSERVER, mistyped", "", "MQSERVER=localhost", "reason 2058"},
		{"MQSERVER, made secure", "", server + harness.ConnectionName(f.OverTLS) +
			" BARGE_TLS=1 BARGE_USER=ann BARGE_PASSWORD=sesame MQSSLKEYR=" + trusting, ""},
		{"a table", "QM1", "MQCCDTURL=file://" + table, ""},
		{"a table in a folder", "*QM1", "MQCHLLIB=" + filepath.Dir(table) + " MQCHLTAB=table.json", ""},
		{"a table with TLS", "QM1", "MQSSLKEYR=" + asAnn + " MQCCDTURL=" +
			channelTable(t, entry{nobody, "ANY", "CN=hq"}, entry{f.OverTLS, "ANY", "CN=server"}), ""},
		{"a table with another peer", "QM1", "MQSSLKEYR=" + asAnn + " MQCCDTURL=" +
			channelTable(t, entry{nobody, "ANY", ""}, entry{f.OverTLS, "ANY", "CN=hq"}), "reason 2398"},
		{"a table without the manager", "QM2", "MQCCDTURL=" + table, "reason 2058"},
		{"a binary table", "QM1", "MQCCDTURL=" + call, "reason 2600"},
		{"a password", "QM1", inClear + password, ""},
		{"a wrong password", "QM1", inClear + " CD_USER=ann CD_PASSWORD=wrong", "reason 2035"},
		{"TLS and a password", "QM1", withFiles + trusting + password, ""},
		{"a certificate", "QM1", withFiles + asAnn + " CD_PEER=CN=serv*,O=Shop", ""},
		{"another peer", "QM1", withFiles + asAnn + " CD_PEER=CN=hq", "reason 2398"},
		{"another authority", "QM1", withFiles + another + password, "reason 2393"},
		{"the system's authorities", "QM1", overTLS + password, "reason 2393"},
		{"no such repository", "QM1", withFiles + "/absent", "reason 2381"},
	} {
		before := f.Depth("Q")
		o := harness.Run(t, command(t, call, strings.Fields(way.env), way.manager, "put", "Q", "x"))
		assert.Zero(t, o.Status, "%s: %s", way.name, o.Stderr)
		assert.Equal(t, way.want, o.Stdout, "%s: %s", way.name, o.Stderr)
		assert.Equal(t, way.want == "", f.Depth("Q") == before+1, way.name)
		assert.True(t, way.want == "" || o.Stderr != "", "%s is explained", way.name)
	}
}
