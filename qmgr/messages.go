package qmgr

import (
	"cmp"
	"errors"
	"fmt"

	"github.com/bargemq/barge/ipc/admin"
	"github.com/bargemq/barge/ipc/wire"
)

// move lets go of the engine between transactions, and stops if the caller has gone.
func (c call) move() (err error) {
	s := c.server
	s.Lock()
	mover := c.session.Move(c.Name, c.Move)
	s.Unlock()
	for more := true; more && err == nil && !wire.HungUp(c.socket); {
		s.Lock()
		more, err = mover.Step()
		s.Unlock()
		err = errors.Join(err, reply(c, mover.Result))
	}
	if n := mover.Result.Moved; n > 0 {
		c.audit(fmt.Sprintf("moved %s from queue %s to %s", admin.Messages(n), c.Name, cmp.Or(c.Move.To, "where each was going")))
	}
	return err
}

func (c call) clear() (result admin.Changed, err error) {
	e := c.server.engine
	err = c.alter(func() error {
		n, err := e.Clear(c.Name)
		if err != nil {
			return err
		}
		result = changed(fmt.Sprintf("deleted %s from queue %s", admin.Messages(n), c.Name))
		q, err := e.QueueStatus(c.Name)
		if q.Held > 0 {
			result.Warnings = append(result.Warnings, fmt.Sprintf("left %s held by a program or in doubt on a channel", admin.Messages(q.Held)))
		}
		return err
	})
	return result, err
}

func (c call) resolve() (admin.Changed, error) {
	e := c.server.engine
	var line string
	err := c.alter(func() error {
		if c.AcceptLoss {
			n, err := e.AcceptLoss(c.Name)
			line = fmt.Sprintf("accepted the loss of %s by the partner of channel %s", admin.Messages(n), c.Name)
			return err
		}
		n, err := e.Resolve(c.Name, c.Resend)
		if line = fmt.Sprintf("dead-lettered %s of channel %s", admin.Messages(n), c.Name); c.Resend {
			line = fmt.Sprintf("channel %s will send %s again", c.Name, admin.Messages(n))
		}
		return err
	})
	return changed(line), err
}
