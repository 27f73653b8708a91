//go:build system

package mqi

import (
	"os"
	"path/filepath"
	"regexp"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/bargemq/barge/test/harness"
)

func TestManualsExample(t *testing.T) {
	t.Parallel()
	page, err := os.ReadFile(harness.Checkout + "/docs/mqi.md")
	require.NoError(t, err)
	blocks := regexp.MustCompile("(?s)```c\n(.*?)```.*?```sh\n(.*?)```").FindStringSubmatch(string(page))
	require.NotNil(t, blocks)
	m := harness.StartManager(t, "[[queue]]\nname = 'ORDERS'")
	lib := harness.BuildMQI(t, plain).Lib
	shell := command(t, "sh", append(at(m), "MQ_INSTALLATION_PATH="+filepath.Dir(lib), "LD_LIBRARY_PATH="+lib),
		"-ec", blocks[2])
	shell.Dir = filepath.Dir(harness.WriteFile(t, "order.c", blocks[1]))
	require.Equal(t, "reason 0\n", output(t, shell))
	require.Equal(t, []string{"two crates"}, m.Bodies("ORDERS"))
}
