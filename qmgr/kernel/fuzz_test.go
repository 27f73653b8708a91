package kernel

import (
	"encoding/binary"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
)

// FuzzWitness is for a file whose slots are damaged. It is refused by name, or every slot can be read.
func FuzzWitness(f *testing.F) {
	slot := func(room, length uint32) []byte {
		head := binary.NativeEndian.AppendUint32(binary.NativeEndian.AppendUint32(nil, room), length)
		return append(binary.NativeEndian.AppendUint64(head, 1), "contents"...)
	}
	f.Add(uint64(2), append(slot(8, 8), slot(8, 3)...))
	f.Add(uint64(2), slot(8, 8))
	f.Add(uint64(1), slot(8, 9))
	f.Add(uint64(1), slot(1<<32-1, 8))
	f.Fuzz(func(t *testing.T, count uint64, slots []byte) {
		path, header := filepath.Join(t.TempDir(), "witness"), make([]byte, 0, headerSpace)
		for _, field := range []uint64{witnessVersion, 0, count<<8 | xorOfBytes(count<<8)} {
			header = binary.NativeEndian.AppendUint64(header, field)
		}
		require.NoError(t, os.WriteFile(path, append(header[:headerSpace], slots...), 0o600))
		w, err := openWitness(path)
		if err != nil {
			require.ErrorContains(t, err, path)
			return
		}
		defer w.close()
		_, messages := w.messages()
		require.Len(t, messages, int(count))
	})
}
