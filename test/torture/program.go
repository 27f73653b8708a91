package main

import (
	"context"
	"errors"
	"net/rpc"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/bargemq/barge/client"
	"github.com/bargemq/barge/test/site"
	"github.com/bargemq/barge/test/torture/check"
)

// Each program is a process of its own. The campaign writes its history, so that a kill cannot tear that.

const (
	// programVariable tells this command to be one.
	programVariable = "BARGE_TORTURE_PROGRAM"
	// campaignSocket is the descriptor on which it makes its Calls.
	campaignSocket = 3
)

// beProgram does a job until SIGTERM.
func beProgram() error {
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM)
	defer stop()
	campaign := remoteRecorder{rpc.NewClient(os.NewFile(campaignSocket, "campaign"))}
	var a Assignment
	campaign.call("Begin", struct{}{}, &a)
	p := program{flows: newFlows(a.Setup), recorder: campaign}
	j := p.jobs()[a.Job]
	if j.mortal != nil {
		j.mortal.confirmed = a.After
	}
	if err := p.connect(ctx, j, a); err != nil {
		return err
	}
	if p.conn != nil {
		defer func() { _ = p.conn.Close() }()
	}
	for ctx.Err() == nil && (!j.waitsItsTurn() || campaign.awaitTurn(ctx)) {
		err := j.step(p, ctx)
		if errors.Is(err, errForeign) && ctx.Err() == nil {
			return err
		}
		if err != nil && !errors.Is(err, errChangedMind) && !errors.Is(err, client.ErrOutcomeUnknown) {
			time.Sleep(retryPause)
		}
	}
	return nil
}

func (p *program) connect(ctx context.Context, j job, a Assignment) (err error) {
	if j.foreign != nil {
		p.foreigner, err = j.foreign(ctx, a)
		return err
	}
	return site.Until(ctx, func() (err error) {
		p.conn, err = client.Dial(ctx, a.Target)
		return err
	})
}

type remoteRecorder struct{ campaign *rpc.Client }

// call panics if the campaign has gone, since a program must do nothing unrecorded.
func (r remoteRecorder) call(name string, argument, result any) {
	if err := r.campaign.Call("Calls."+name, argument, result); err != nil {
		panic(err)
	}
}

func (r remoteRecorder) awaitTurn(ctx context.Context) bool {
	select {
	case call := <-r.campaign.Go("Calls.AwaitTurn", struct{}{}, nil, nil).Done:
		return call.Error == nil
	case <-ctx.Done():
		return false
	}
}

func (r remoteRecorder) number(f *flow) (n int64) {
	r.call("Number", f.Name, &n)
	return n
}

func (r remoteRecorder) invoke(op check.Op) (invoked check.Op) {
	r.call("Invoke", op, &invoked)
	return invoked
}

func (r remoteRecorder) conclude(op check.Op) { r.call("Conclude", op, nil) }
