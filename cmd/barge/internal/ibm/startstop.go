package ibm

import (
	"time"

	"github.com/bargemq/barge/cmd/barge/internal/lifecycle"
	"github.com/bargemq/barge/init/service"
	"github.com/bargemq/barge/ipc/wire"
)

const (
	// longPatience is how long a start or a stop may take.
	longPatience = 5 * time.Minute
	pollInterval = 20 * time.Millisecond
)

var (
	strmqmSyntax = syntax{usage: "strmqm [-z] [MANAGER]", switches: "z", operands: 1}
	endmqmSyntax = syntax{usage: "endmqm [-c | -w | -i | -p] [-r] [-z] MANAGER", switches: "c w i p r z", operands: 1}
)

// Strmqm starts a manager, and returns once it is ready.
func Strmqm(args []string) int { return finish(strmqm(args)) }

func strmqm(args []string) error {
	c, err := strmqmSyntax.parse(args)
	if err != nil {
		return err
	}
	l, err := find(c.operand(0))
	if err != nil {
		return err
	}
	switch now := l.state(); {
	case now == quiescing:
		return errStopping
	case !now.ended() && now != notAvailable:
		return errRunning
	}
	c.say("Barge queue manager '%s' starting.", l.name)
	if s, installed := l.service(); installed {
		err = s.Start()
	} else {
		err = lifecycle.StartQuietly(l.handle().WithTimeout(longPatience))
	}
	if err != nil {
		return err
	}
	c.say("Barge queue manager '%s' started.", l.name)
	return nil
}

// service returns the manager's service, if it has one.
func (l local) service() (s service.Service, installed bool) {
	if !l.dir.BelongsToService() {
		return s, false
	}
	s, err := service.For(l.dir)
	if err != nil {
		return s, false
	}
	status, err := s.Status()
	return s, err == nil && status.State != service.NotInstalled
}

// Endmqm stops a manager, and returns once it has stopped.
func Endmqm(args []string) int { return finish(endmqm(args)) }

func endmqm(args []string) error {
	c, err := endmqmSyntax.parse(args)
	if err != nil {
		return err
	}
	l, err := findNamed(c.operand(0))
	if err != nil {
		return err
	}
	now := c.has("i") || c.has("p")
	switch {
	case !l.dir.Running(): // the stop will say so, and clear up after a kill
	case now:
		c.say("Barge queue manager '%s' ending.", l.name)
	case c.has("w"):
		c.say("Waiting for queue manager '%s' to end.", l.name)
	default:
		c.say("Quiesce request accepted. The queue manager will stop when all outstanding work")
		c.say("is complete.")
	}
	if err := l.stop(now); err != nil {
		return err
	}
	c.say("Barge queue manager '%s' ended.", l.name)
	return nil
}

// stop returns only when a start could follow.
func (l local) stop(now bool) error {
	deadline := time.Now().Add(longPatience)
	whole, err := lifecycle.StopQuietly(l.handle().WithTimeout(longPatience), now)
	for err == nil && !whole && l.dir.Running() && time.Now().Before(deadline) {
		time.Sleep(pollInterval)
	}
	if wire.ReasonOf(err) == wire.OutcomeUnknown || err == nil && !whole && l.dir.Running() {
		return errStopping.because("it has not ended in %s: see `barge status`, or use `endmqm -i`", longPatience)
	}
	return err
}
