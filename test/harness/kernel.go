package harness

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/bargemq/barge/ipc/admin"
	"github.com/bargemq/barge/ipc/sysv"
)

// FreeKey returns a key that no queue has.
func FreeKey() sysv.Key {
	for {
		key := sysv.Key(rand.Int32() | 1)
		_, err := sysv.Open(key)
		if errors.Is(err, os.ErrNotExist) {
			return key
		}
	}
}

// KernelKeys makes the [[queue]] before it a kernel queue.
func KernelKeys() string { return fmt.Sprintf("\ntype = 'kernel'\nkey = %s\n", FreeKey()) }

// WithKernelQueue defines a local queue Q, and a kernel queue K with more keys.
func WithKernelQueue(keys string) string {
	return OneQueue + "[[queue]]\nname = 'K'" + KernelKeys() + keys
}

// KernelStatus describes a kernel queue, once it is there.
func (m Manager) KernelStatus(name string) admin.KernelStatus {
	m.T.Helper()
	m.AwaitQueue(name, func(q admin.QueueStatus) bool { return q.Kernel.Present })
	q, err := m.Queue(m.T.Context(), name)
	require.NoError(m.T, err)
	return *q.Kernel
}

// A KernelProgram uses a System V queue with the kernel's own calls.
type KernelProgram struct {
	sysv.Queue
	T testing.TB
}

// KernelProgram opens one of the manager's kernel queues as a program would.
func (m Manager) KernelProgram(name string) KernelProgram {
	return KernelProgram{m.KernelStatus(name).ID, m.T}
}

// MakeQueue makes a System V queue that belongs to no manager. The test's end removes it.
func MakeQueue(t testing.TB, key sysv.Key) KernelProgram {
	id, err := sysv.Create(key, 0o600)
	require.NoError(t, err)
	t.Cleanup(func() { _ = id.Remove() }) // unless the test has
	return KernelProgram{id, t}
}

// SendEach sends a message of one type for each body.
func (p KernelProgram) SendEach(mtype int64, bodies ...string) {
	p.T.Helper()
	for _, body := range bodies {
		require.NoError(p.T, p.Send(Context(p.T), sysv.NewMessage(mtype, []byte(body))))
	}
}

// Expect receives by type, and checks that those bodies come in order.
func (p KernelProgram) Expect(mtype int64, bodies ...string) {
	p.T.Helper()
	for _, body := range bodies {
		m, err := p.Receive(Context(p.T), make(sysv.Message, 16<<10), sysv.Selector{Type: mtype})
		require.NoError(p.T, err)
		require.Equal(p.T, body, string(m.Data()))
	}
}

// Info describes the queue.
func (p KernelProgram) Info() sysv.Info {
	p.T.Helper()
	info, err := p.Stat()
	require.NoError(p.T, err)
	return info
}
