package main

import (
	"context"
	"encoding/hex"
	"errors"
	"fmt"
	"os/exec"

	"github.com/bargemq/barge/client"
	"github.com/bargemq/barge/test/torture/check"
)

// These programs drive test/amqp/testdata/go-amqp/torture. Its connection ends at each restart and failover.

const amqpProtocol = "AMQP"

func (all flows) amqpJobs() []job {
	f := all.amqp
	return []job{
		{site: f.From, network: true, feeds: []*flow{f}, foreign: openAMQP(f.address()), step: program.putAMQP},
		{site: f.At, network: true, mortal: f, foreign: openAMQP(f.Name), step: program.getAMQP},
	}
}

func openAMQP(address string) func(context.Context, Assignment) (*foreigner, error) {
	return func(ctx context.Context, a Assignment) (*foreigner, error) {
		args := append([]string{address}, hostsOf(a.Target)...)
		return startForeigner(exec.CommandContext(ctx, a.AMQP, args...))
	}
}

// callAMQP returns what docs/amqp.md says that the answer means. Only a break leaves the outcome in doubt.
func (f *foreigner) callAMQP(request string) (body []byte, err error) {
	word, text, err := f.ask(request)
	if err != nil {
		return nil, err
	}
	switch word {
	case "accepted", "settled", "message":
		return hex.DecodeString(text)
	case "rejected", "unsent":
		return nil, errors.New(word + " " + text)
	case "broken":
		return nil, client.ErrOutcomeUnknown
	}
	return nil, goneWrong("it answered " + word)
}

// putAMQP sends a message, with its key, until that is accepted. If it went on without, a message from the
// broken connection could be stored after the next. It never goes back, since AMQP does not say what is a repeat.
func (p program) putAMQP(context.Context) error {
	f := p.amqp
	m, described := composeKeyed(f, f.confirmed+1)
	described.Attachments = nil // which AMQP does not carry
	op := p.invoke(check.Op{Puts: []check.Message{described}})
	_, err := p.foreigner.callAMQP(fmt.Sprintf("send %d %x", described.Number, m.Body))
	if err == nil {
		f.confirmed++
	}
	return p.finish(op, err)
}

func (p program) getAMQP(context.Context) error {
	body, err := p.foreigner.callAMQP("receive")
	if err != nil {
		return err
	}
	op := p.invoke(check.Op{Gets: []check.Message{describe(p.amqp, body)}})
	_, err = p.foreigner.callAMQP("accept")
	return p.finish(op, err)
}
