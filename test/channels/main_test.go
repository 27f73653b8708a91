// Package channels tests channels between real managers: delivery through kills and bad links, full queues and disks,
// attachments, invitations and TLS, and the commands that start and stop a channel.
package channels

import (
	"testing"

	"github.com/bargemq/barge/test/harness"
)

func TestMain(m *testing.M) { harness.Main(m) }
