package amqp

import (
	"github.com/bargemq/barge/ipc/wire"
	"github.com/bargemq/barge/listener/internal/amqp/codec"
	"github.com/bargemq/barge/listener/internal/amqp/frame"
)

// An output is the frames that are yet to be written to a client. It joins the outcomes of
// consecutive deliveries in one frame.
type output struct {
	frame.Writer

	run        frame.Disposition
	runChannel uint16
	inRun      bool
}

func (o *output) write(channel uint16, p frame.Performative) error {
	o.prepare()
	return o.Write(channel, p)
}

func (o *output) writeTransfer(channel uint16, t frame.Transfer, payload []byte) (rest []byte) {
	o.prepare()
	return o.WriteTransfer(channel, t, payload)
}

func (o *output) prepare() {
	o.endRun()
	if o.Bytes == nil {
		o.Bytes = wire.SpareBuffer()
	}
}

// settle tells the client what has come of a delivery. Barge has either received it, or sent it.
func (o *output) settle(channel uint16, received bool, id uint32, state frame.State) {
	r := &o.run
	continues := o.inRun && o.runChannel == channel && r.Receives == received && r.Last+1 == id && id != 0
	if continues && state.Outcome == codec.Accepted && r.State.Outcome == codec.Accepted && state.Tx == r.State.Tx {
		r.Last = id
		return
	}
	o.prepare()
	o.run = frame.Disposition{Receives: received, First: id, Last: id, Settled: true, State: state}
	o.runChannel = channel
	o.inRun = true
}

func (o *output) endRun() {
	if o.inRun {
		o.inRun = false
		_ = o.Write(o.runChannel, &o.run) // which fits the smallest frame
	}
}
