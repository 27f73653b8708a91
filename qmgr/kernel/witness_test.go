package kernel

import (
	"os"
	"path/filepath"
	"slices"
	"testing"
	"unsafe"

	"github.com/stretchr/testify/require"
)

func TestAnyDamagedByteOfAWitnessHeaderIsNamed(t *testing.T) {
	path := filepath.Join(t.TempDir(), "witness")
	w, err := openWitness(path)
	require.NoError(t, err)
	w.reset(70_000)
	w.header.fed.Store(1<<56 - 1)
	w.close()
	sound, err := os.ReadFile(path)
	require.NoError(t, err)
	for at := range unsafe.Sizeof(witnessHeader{}) {
		for _, bits := range []byte{0x04, 0x80, 0xff} {
			damaged := slices.Clone(sound)
			damaged[at] ^= bits
			require.NoError(t, os.WriteFile(path, damaged, 0o600))
			_, err := openWitness(path)
			require.ErrorContains(t, err, path+": it is damaged", "byte %d", at)
		}
	}
	require.NoError(t, os.WriteFile(path, sound, 0o600))
	w, err = openWitness(path)
	require.NoError(t, err)
	defer w.close()
	require.Equal(t, []uint64{70_000, 1<<56 - 1}, []uint64{w.header.first.Load(), w.header.fed.Load()})
}
