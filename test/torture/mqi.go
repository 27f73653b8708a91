package main

import (
	"context"
	"encoding/hex"
	"errors"
	"fmt"
	"math/rand/v2"
	"os/exec"
	"strings"
	"time"

	"github.com/bargemq/barge/client"
	"github.com/bargemq/barge/test/site"
	"github.com/bargemq/barge/test/torture/check"
)

// These programs drive client/mqi/test/torture.c, which connects with MQCNO_RECONNECT.

// maxUnit is the most messages in a unit of work.
const maxUnit = 3

func (all flows) mqiJobs() []job {
	f := all.mqi
	return []job{
		{site: f.From, feeds: []*flow{f}, foreign: openMQI("output " + f.Name + " " + f.At), step: program.putMQI},
		{site: f.At, network: true, mortal: f, foreign: openMQI("input " + f.Name), step: program.getMQI},
	}
}

func openMQI(request string) func(context.Context, Assignment) (*foreigner, error) {
	return func(ctx context.Context, a Assignment) (*foreigner, error) {
		cmd := exec.CommandContext(ctx, a.MQI)
		cmd.Env = []string{mqiVariable(a.Target)}
		f, err := startForeigner(cmd)
		if err != nil {
			return nil, err
		}
		return f, site.Until(ctx, func() error {
			_, err := f.callMQI(request)
			return err
		})
	}
}

// mqiVariable tells the library where the manager is.
func mqiVariable(target string) string {
	var names []string
	for _, host := range hostsOf(target) {
		names = append(names, strings.Replace(host, ":", "(", 1)+")")
	}
	if names == nil {
		return "BARGE_DIR=" + target
	}
	return "MQSERVER=TORTURE/TCP/" + strings.Join(names, ",")
}

// callMQI returns what docs/mqi.md says that the reason code means. Only one leaves the outcome in doubt.
func (f *foreigner) callMQI(request string) (body []byte, err error) {
	reason, text, err := f.ask(request)
	if err != nil {
		return nil, err
	}
	switch reason {
	case "0":
		return hex.DecodeString(text)
	case "2033":
		return nil, client.ErrNoMessage
	case "2549":
		return nil, client.ErrOutcomeUnknown
	case "2009", "2548":
		return nil, goneWrong("it has not reconnected, with reason " + reason)
	}
	return nil, fmt.Errorf("reason %s", reason)
}

func (p program) putMQI(context.Context) (err error) {
	var op check.Op
	for n := 1 + rand.IntN(maxUnit); n > 0 && err == nil; n-- {
		m, described := p.compose(p.mqi, smallSize())
		op.Puts = append(op.Puts, described)
		_, err = p.foreigner.callMQI("put " + hex.EncodeToString(m.Body))
	}
	return p.endUnit(op, err)
}

func (p program) getMQI(context.Context) error {
	var op check.Op
	wait := longWait
	for range 1 + rand.IntN(maxUnit) {
		body, err := p.foreigner.callMQI(fmt.Sprint("get ", int64(wait/time.Millisecond)))
		if errors.Is(err, client.ErrNoMessage) {
			break
		}
		if err != nil {
			return p.endUnit(op, err)
		}
		op.Gets = append(op.Gets, describe(p.mqi, body))
		wait = 0
	}
	return p.endUnit(op, nil)
}

// endUnit commits a unit of work, unless building it failed or the program changes its mind.
func (p program) endUnit(op check.Op, err error) error {
	if len(op.Puts)+len(op.Gets) == 0 {
		return errors.Join(err, p.backOutUnit())
	}
	op = p.invoke(op)
	if err == nil && rand.IntN(16) == 0 {
		err = errChangedMind
	}
	if err == nil {
		_, err = p.foreigner.callMQI("commit")
		return p.finish(op, err)
	}
	// With no commit it has failed, even if one of its calls was in doubt.
	op.Outcome = check.Failed
	op.Error = err.Error()
	p.conclude(op)
	return errors.Join(err, p.backOutUnit())
}

// backOutUnit must succeed, or the next commit would take this unit's work with it.
func (p program) backOutUnit() error {
	if _, err := p.foreigner.callMQI("backout"); err != nil {
		return goneWrong("MQBACK: " + err.Error())
	}
	return nil
}
