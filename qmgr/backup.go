package qmgr

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/bargemq/barge/ipc/admin"
	"github.com/bargemq/barge/ipc/wire"
	"github.com/bargemq/barge/qmgr/store"
)

// backupStall is how long a backup that nobody reads may keep space from being reused.
const backupStall = 5 * time.Minute

func (c call) backup() error {
	s := c.server
	s.Lock()
	backup := s.engine.Copy()
	s.Unlock()
	defer backup.Close()
	if err := s.log.Flush(); err != nil {
		return err
	}
	err := backup.Send(s.child.Dir, c.sendPiece)
	if _, damaged := errors.AsType[*store.DamageError](err); damaged {
		return fmt.Errorf("%w: stop the manager, and run `barge salvage`", err)
	} else if err != nil {
		return err
	}
	c.audit("backed up " + admin.Messages(backup.Messages))
	return nil
}

// sendPiece goes no faster than the caller reads.
func (c call) sendPiece(piece admin.Copied) error {
	stalled := wire.Errorf(wire.Failed, "nothing of the backup has been read for %s: write it somewhere that keeps up", backupStall)
	ctx, cancel := context.WithTimeoutCause(c.life, backupStall, stalled)
	defer cancel()
	if err := c.outbox.AwaitRoom(ctx); err != nil {
		return err
	}
	if c.life.Err() != nil || wire.HungUp(c.socket) {
		return wire.Errorf(wire.Quiescing, "the manager stopped during the backup: run it again")
	}
	if err := c.stillAuthorised(); err != nil {
		return err
	}
	return reply(c, piece)
}
