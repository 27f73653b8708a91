//go:build system

package system

import (
	"runtime"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestMQMPackageKeepsToItsOwnPlace(t *testing.T) {
	t.Parallel()
	need(t, "rpm")
	dir := t.TempDir()
	shell(t, checkout, `make package-mqm VERSION=v1.0.0 DIST="$DIST"`, "DIST="+dir)
	deb := "barge-mqm_" + release + "_" + runtime.GOARCH + ".deb"
	shell(t, dir, "mkdir rpm; dpkg-deb -x "+deb+` deb; cat *.rpm | rpm2archive -n - | tar -C rpm -x
		diff -r --no-dereference deb rpm`)

	require.Equal(t, "./opt\n./opt/barge\n./opt/barge/mqm", shell(t, dir+"/deb", "find ./opt -maxdepth 2"))
	require.Equal(t, "./usr/share/doc/barge-mqm/copyright",
		shell(t, dir+"/deb", "find . -path ./opt -prune -o ! -type d -print"))
	require.Equal(t, "barge (>= 1.0.0)", shell(t, dir, "dpkg-deb --field "+deb+" Depends"))
	require.Contains(t, shell(t, dir, "rpm --query --package *.rpm --requires"), "barge >= 1.0.0")
	require.Equal(t, "/usr/bin/barge", shell(t, dir, "readlink deb/opt/barge/mqm/bin/runmqsc"))
	require.Equal(t, "/opt/barge/mqm/lib64",
		shell(t, dir, `. deb/opt/barge/mqm/bin/setmqenv -s; echo "$LD_LIBRARY_PATH"`, "LD_LIBRARY_PATH="))
}

// TestAmqsgetEnds is here because it waits 15 seconds, as IBM's does.
func TestAmqsgetEnds(t *testing.T) {
	t.Parallel()
	m := startManager(t, "[[queue]]\nname = 'Q'\n")
	printed := shell(t, t.TempDir(), "barge put Q last; (exec -a amqsget barge Q)",
		"BARGE_DIR="+string(m.Dir), "MQSERVER=")
	require.Equal(t, "Sample AMQSGET0 start\nmessage <last>\nno more messages\nSample AMQSGET0 end", printed)
}
