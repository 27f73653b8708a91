package doctor

import (
	"context"
	"fmt"

	"github.com/bargemq/barge/config"
	"github.com/bargemq/barge/ipc/admin"
	"github.com/bargemq/barge/ipc/control"
)

func (e *exam) ports() {
	processes := map[string]admin.Process{}
	if e.Running != nil {
		for _, p := range e.Running.Processes {
			if p.Role == admin.RoleListener {
				processes[p.Name] = p
			}
		}
	}
	for _, l := range e.catalog.Listeners.Sorted() {
		address := config.WithPort(l.Address)
		switch p := processes[l.Name]; {
		case e.Running == nil:
			e.tryPort(control.Spec{Name: l.Name, Address: address})
		case p.PID != 0:
			e.ok("listener %s has %s", l.Name, address)
		default:
			e.report(Attention, fmt.Sprintf("listener %s is not serving %s: %s", l.Name, address, p.LastError), "see `barge logs --listener "+l.Name+"`")
		}
	}
	e.otherwiseOK("there is no listener")
}

func (e *exam) tryPort(spec control.Spec) {
	ctx, cancel := context.WithTimeout(context.Background(), e.Patience)
	defer cancel()
	socket, err := control.ListenTCP(ctx, spec)
	if err != nil {
		e.advised(Attention, err.Error())
		return
	}
	_ = socket.Close()
	e.ok("%s is free for listener %s", spec.Address, spec.Name)
}
