package archive

import (
	"bytes"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

func FuzzReader(f *testing.F) {
	for _, path := range []string{"keys/manager.pem", "../outside", "/etc/outside"} {
		var archive bytes.Buffer
		w, err := NewWriter(&archive, "QM1", time.Unix(0, 0), []File{{path, []byte("content")}})
		require.NoError(f, err)
		_, err = w.Write([]byte("piece"))
		require.NoError(f, err)
		require.NoError(f, w.Close())
		f.Add(archive.Bytes())
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		r, err := NewReader(bytes.NewReader(data))
		if err != nil {
			return
		}
		_ = r.Unpack(new(bytes.Buffer), func(files []File) error {
			for _, file := range files {
				require.True(t, filepath.IsLocal(file.Path), file.Path)
			}
			return nil
		})
	})
}
