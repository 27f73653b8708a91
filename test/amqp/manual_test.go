//go:build system

package amqp

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/bargemq/barge/test/harness"
)

func TestManualsExample(t *testing.T) {
	t.Parallel()
	m := startManager(t)
	o := harness.Run(t, python(t, harness.Checkout+"/docs/examples/amqp/orders.py", "amqp://"+m.plain))
	require.Zero(t, o.Status, o.Stderr)
	require.Equal(t, "shop 17 wants two crates\n", o.Stdout)
	require.Zero(t, m.Depth("ORDERS"))
}
