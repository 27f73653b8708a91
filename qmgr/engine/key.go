package engine

import (
	"cmp"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"time"

	"github.com/cespare/xxhash/v2"

	"github.com/bargemq/barge/ipc/admin"
	"github.com/bargemq/barge/ipc/wire"
	"github.com/bargemq/barge/qmgr/internal/keys"
	"github.com/bargemq/barge/qmgr/internal/queues"
)

// A put with a key is stored once. Its key is logged in the commit that stores it, persistent or not.
// The message's id is made from the key and the time, so the id need not be remembered too.

// keyPatience is how long a put waits for an open transaction that has its key.
const keyPatience = 30 * time.Second

// Keys stay when their messages have gone, so nobody can make room by draining a queue.
const (
	// diskPerKey keeps them to under half of the store: each is in a checkpoint, and has room kept in two more.
	diskPerKey = 200
	// One part in keptKeysShare of the limit is kept for users who have under one part in fewKeysShare.
	keptKeysShare = 4
	fewKeysShare  = 16
)

// openKeys are those of transactions that have yet to end.
type openKeys struct {
	byDigest map[keys.Digest]openKey
	owned    map[keys.Owner]int
	line     queues.Line
}

func newOpenKeys() openKeys {
	return openKeys{byDigest: map[keys.Digest]openKey{}, owned: map[keys.Owner]int{}, line: queues.Line{Shared: true}}
}

type openKey struct {
	keys.Record
	tx *transaction
}

// errDuplicate is what storing a message returns if it has been stored already. It then has its first id.
var errDuplicate = errors.New("the key has been used")

// A keyInUse is the refusal of a put whose key another transaction has.
type keyInUse struct{ error }

func (k keyInUse) Unwrap() error { return k.error }

// checksumOf covers a message's attachments and body, end to end.
func (s *clientSession) checksumOf(f *wire.Put) (sum keys.Checksum) {
	up := s.uploads[f.Message.Cargo]
	if up == nil || f.Message.Cargo == 0 {
		binary.BigEndian.PutUint64(sum[:], xxhash.Sum64(f.Message.Body))
		return sum
	}
	whole := *up.checksum
	_, _ = whole.Write(f.Message.Body) // which cannot fail
	binary.BigEndian.PutUint64(sum[:], whole.Sum64())
	return sum
}

// digestOf includes the store's identity, so that no two managers make the same id.
func (s *clientSession) digestOf(address, key string) [sha256.Size]byte {
	store := s.e.log.ID()
	text := s.e.encoded[:0]
	text = append(text, store[:]...)
	for _, part := range [...]string{s.caller.User, address, key} {
		text = binary.AppendUvarint(text, uint64(len(part)))
		text = append(text, part...)
	}
	s.e.encoded = text
	return sha256.Sum256(text)
}

// keyOwner is worked out once, since a client's user never changes.
func (s *clientSession) keyOwner() keys.Owner {
	if s.owner == nil {
		digest := s.digestOf("", "")
		s.owner = new(keys.Owner(digest[:]))
	}
	return *s.owner
}

// admitKey is useKey, and also finds room in the log for the key of a message that takes none.
func (s *clientSession) admitKey(f *wire.Put, m *wire.Message, r *route, by queues.Claimant) (keys.Record, error) {
	key, err := s.useKey(f, m, cmp.Or(r.address, f.Address))
	if errors.Is(err, errDuplicate) {
		r.queue.duplicates++
	}
	if err != nil || m.Persistent {
		return key, err
	}
	return key, s.e.queues.RoomOnDisk(&queues.Need{Claimant: by, Queue: r.queue.Live, Persistent: true, Size: 1})
}

// useKey gives m its id, and returns what to remember once it is stored. It fails with errDuplicate if it has been.
func (s *clientSession) useKey(f *wire.Put, m *wire.Message, address string) (keys.Record, error) {
	e := s.e
	if len(f.Key) > wire.MaxKey {
		return keys.Record{}, wire.Errorf(wire.BadMessage, "the key is %d bytes: use at most %d",
			len(f.Key), wire.MaxKey)
	}
	digest := s.digestOf(address, f.Key)
	record := keys.Record{
		Digest: keys.NewDigest(digest[:], s.keyOwner()), At: uint32(e.queues.Now().Unix()), Body: s.checksumOf(f),
	}
	first, used, err := s.findKey(record.Digest, f.Tx)
	switch {
	case err != nil:
	case !used:
		err = s.roomForKey()
	case first.Body != record.Body:
		err = wire.Errorf(wire.KeyUsed, "key %.200q was used for another body at %s: "+
			"give each message a key of its own",
			f.Key, e.queues.WallTime(time.Unix(int64(first.At), 0)).UTC().Format(time.RFC3339))
	default:
		record = first
		err = errDuplicate
	}
	m.ID = wire.MessageID(digest[:])
	binary.BigEndian.PutUint32(m.ID[len(m.ID)-4:], record.At)
	return record, err
}

func (s *clientSession) findKey(digest keys.Digest, tx uint64) (first keys.Record, used bool, err error) {
	e := s.e
	if open, isOpen := e.openKeys.byDigest[digest]; isOpen {
		if open.tx == s.txs[tx] {
			return open.Record, true, nil
		}
		refusal := wire.Errorf(wire.InUse, "a transaction that is still open has that key: try again when it has ended")
		return first, false, keyInUse{queues.NoRoom(&e.openKeys.line, refusal)}
	}
	first, used = e.state.Keys.Find(digest)
	return first, used && int64(first.At) >= e.oldestKey(), nil
}

// oldestKey returns the earliest time of a key that still counts, in whole seconds.
func (e *Engine) oldestKey() int64 {
	return e.queues.Now().Add(-e.state.Catalog.Manager.KeysKeptFor()).Unix()
}

func (s *clientSession) roomForKey() error {
	e := s.e
	e.forgetOldKeys()
	_, capacity := e.queues.DiskRoom()
	limit := min(keys.Max, int(capacity/diskPerKey))
	all := e.state.Keys.Len() + len(e.openKeys.byDigest)
	if all < limit-limit/keptKeysShare {
		return nil
	}
	own := e.state.Keys.Owned(s.keyOwner()) + e.openKeys.owned[s.keyOwner()]
	if all < limit && own < limit/fewKeysShare {
		return nil
	}
	why := fmt.Sprintf("the manager remembers the keys of %s, which is the limit", admin.Messages(int64(all)))
	if all < limit {
		why = fmt.Sprintf("the manager remembers the keys of %s from %s, and keeps the rest of its %d for others",
			admin.Messages(int64(own)), s.caller, limit)
	}
	if limit == keys.Max {
		return wire.Errorf(wire.TooManyHandles, "%s: shorten its key_window", why)
	}
	refusal := wire.Errorf(wire.NoSpace, "%s: shorten its key_window, or %s", why, e.queues.MoreRoom())
	return queues.NoRoom(&e.queues.Lines.Disk, refusal)
}

func (e *Engine) forgetOldKeys() {
	before := e.state.Keys.Len()
	if before == 0 {
		return
	}
	e.state.Keys.ForgetBefore(e.oldestKey())
	if e.state.Keys.Len() != before {
		e.queues.UpdateLimits()
	}
}

func (e *Engine) rememberKey(record keys.Record) {
	e.queues.NoteTime()
	if e.state.AddKey(record) {
		e.queues.UpdateLimits()
	}
}

func (e *Engine) openKey(record keys.Record, tx *transaction) {
	e.openKeys.byDigest[record.Digest] = openKey{record, tx}
	e.openKeys.owned[record.Digest.Owner()]++
	tx.keys = append(tx.keys, record)
}

func (e *Engine) closeKeys(tx *transaction, commit bool) {
	for _, record := range tx.keys {
		delete(e.openKeys.byDigest, record.Digest)
		e.openKeys.owned[record.Digest.Owner()]--
		if commit {
			e.rememberKey(record)
		}
	}
	if len(tx.keys) > 0 {
		e.queues.WakeLine(&e.openKeys.line)
	}
}
