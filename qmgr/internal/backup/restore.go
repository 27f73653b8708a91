package backup

import (
	"bufio"
	"encoding/binary"
	"errors"
	"fmt"
	"io"

	"github.com/bargemq/barge/ipc/codec"
	"github.com/bargemq/barge/qmgr/internal/state"
	"github.com/bargemq/barge/qmgr/internal/store"
)

// Restore makes a store in fs, which is empty, from a Copy that was written out, and counts
// its messages. The store has the identity of the original.
func Restore(fs store.FS, random, from io.Reader) (messages int64, err error) {
	in := &recordReader{Reader: bufio.NewReaderSize(from, 1<<20)}
	var h heading
	if err := in.read(&h); err != nil {
		return 0, err
	}
	if h.version != version {
		return 0, fmt.Errorf("its messages have format version %d and this Barge reads version %d: %s",
			h.version, version, store.RunNewer)
	}
	if err := store.Create(fs, h.store, random); err != nil {
		return 0, err
	}
	log, err := store.Open(fs, random, state.New().Replay)
	if err != nil {
		return 0, err
	}
	messages, err = importAll(in, log)
	if errors.Join(err, log.Close()) != nil {
		return messages, errors.Join(err, log.Err())
	}
	return messages, nil
}

func importAll(in *recordReader, log *store.Log) (messages int64, err error) {
	importer := state.NewImporter(log)
	var r record
	for {
		if err := in.read(&r); err != nil {
			return 0, err
		}
		if len(r.op) == 0 {
			return importer.Messages, in.expectEnd()
		}
		if err := errors.Join(log.Reserve(len(r.op)+len(r.blob)), log.Pace()); err != nil {
			return 0, err
		}
		if err := importer.Import(r.op, r.blob); err != nil {
			return 0, err
		}
	}
}

type recordReader struct {
	*bufio.Reader
	codec codec.Codec
	buf   []byte
}

// expectEnd follows the empty record. Damage can look like that, and the backup's checksum is yet to be known.
func (r *recordReader) expectEnd() error {
	switch _, err := r.ReadByte(); {
	case errors.Is(err, io.EOF):
		return nil
	case err != nil:
		return err
	}
	return errors.New("it is damaged, since its messages go on past their end: use another backup")
}

func (r *recordReader) read(v codec.Value) error {
	length, err := binary.ReadUvarint(r)
	if err == nil && length > store.MaxOps {
		err = codec.ErrMalformed
	}
	if err == nil {
		r.buf = append(r.buf[:0], make([]byte, length)...)
		_, err = io.ReadFull(r, r.buf)
	}
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		return errors.New("its messages are cut short")
	}
	if err != nil {
		return err
	}
	return r.codec.Decode(r.buf, v)
}
