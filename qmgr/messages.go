package qmgr

import (
	"cmp"
	"errors"
	"fmt"
	"time"

	"github.com/bargemq/barge/config"
	"github.com/bargemq/barge/ipc/admin"
	"github.com/bargemq/barge/ipc/wire"
	"github.com/bargemq/barge/qmgr/engine"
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
		err = errors.Join(err, reply(c, mover.Result), s.log.Pace())
		time.Sleep(rest)
	}
	if n := mover.Result.Moved; n > 0 {
		c.audit(fmt.Sprintf("moved %s from queue %s to %s", admin.Messages(n), c.Name, cmp.Or(c.Move.To, "where each was going")))
	}
	return err
}

func (c call) clear() (admin.Changed, error) {
	s := c.server
	n, err := c.empty()
	if err != nil {
		return admin.Changed{}, err
	}
	result := changed(fmt.Sprintf("deleted %s from queue %s", admin.Messages(n), c.Name))
	s.Lock()
	defer s.Unlock()
	if q, _ := s.engine.QueueStatus(c.Name); q.Held > 0 { // unless it has been deleted meanwhile
		warning := fmt.Sprintf("left %s held by a program or in doubt on a channel", admin.Messages(q.Held))
		result.Warnings = append(result.Warnings, warning)
	}
	return result, nil
}

// empty lets go of the engine while a local queue is being emptied.
func (c call) empty() (n int64, err error) {
	e := c.server.engine
	finished := make(chan int64, 1)
	isKernel := false
	err = c.look(func() error {
		isKernel = e.Catalog().Queues[c.Name].Type == config.Kernel
		if isKernel {
			return nil
		}
		return e.BeginClear(c.Name, func(cleared int64) { finished <- cleared })
	})
	switch {
	case err != nil:
		return 0, err
	case !isKernel:
		return <-finished, nil
	}
	err = c.alter(func() (err error) {
		n, err = e.Clear(c.Name)
		return err
	})
	return n, err
}

// resolve lets go of the engine between transactions.
func (c call) resolve() (result admin.Changed, err error) {
	e := c.server.engine
	if c.AcceptLoss {
		err = c.look(func() error {
			n, err := e.AcceptLoss(c.Name)
			result = changed(fmt.Sprintf("accepted the loss of %s by the partner of channel %s", admin.Messages(n), c.Name))
			return err
		})
		return result, err
	}
	var resolver *engine.Resolver
	err = c.look(func() (err error) {
		resolver, err = e.BeginResolve(c.Name, c.Resend)
		return err
	})
	for more := true; more && err == nil; {
		err = c.look(func() (err error) {
			more, err = resolver.Step()
			return err
		})
		time.Sleep(rest)
	}
	switch {
	case err != nil:
		return result, err
	case c.Resend:
		return changed(fmt.Sprintf("channel %s will send %s again", c.Name, admin.Messages(resolver.Concerned))), nil
	}
	return changed(fmt.Sprintf("dead-lettered %s of channel %s", admin.Messages(resolver.Concerned), c.Name)), nil
}
