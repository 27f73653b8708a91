package manager

import (
	"context"
	"fmt"
	"slices"

	"github.com/bargemq/barge/ipc/admin"
	"github.com/bargemq/barge/ipc/home"
	"github.com/bargemq/barge/ipc/wire"
)

// Ask sends qmgr a request, and returns the items of its answer.
func Ask[T any](h *Handle, request admin.Request) (items []T, err error) {
	err = h.Exchange(home.ClientSocket, func(ctx context.Context, conn *admin.Conn) (err error) {
		items, err = admin.Call[T](ctx, conn, request)
		return err
	})
	return items, err
}

// AskOne sends qmgr a request whose answer is one item.
func AskOne[T any](h *Handle, request admin.Request) (T, error) {
	return askOne[T](h, home.ClientSocket, request)
}

// AskSupervisor sends the supervisor a request whose answer is one item.
func AskSupervisor[T any](h *Handle, request admin.Request) (T, error) {
	return askOne[T](h, home.SupervisorSocket, request)
}

func askOne[T any](h *Handle, socket home.Socket, request admin.Request) (item T, err error) {
	err = h.Exchange(socket, func(ctx context.Context, conn *admin.Conn) (err error) {
		item, err = admin.CallOne[T](ctx, conn, request)
		return err
	})
	return item, err
}

// Change sends a request that changes something, and waits for the manager's processes to follow.
func (h *Handle) Change(request admin.Request) (admin.Changed, error) {
	result, err := AskOne[admin.Changed](h, request)
	if err != nil {
		return result, err
	}
	return h.AwaitProcesses(result), nil
}

// AwaitProcesses waits for the manager's processes to follow a change, and adds their troubles to its warnings.
func (h *Handle) AwaitProcesses(result admin.Changed) admin.Changed {
	if result.Revision == 0 {
		return result
	}
	request := admin.Request{Verb: admin.Processes, Revision: result.Revision}
	supervision, err := AskSupervisor[admin.Supervision](h, request)
	// A caller who may not see the processes has changed none.
	if err != nil && wire.ReasonOf(err) != wire.NotAuthorised {
		warning := fmt.Sprintf("the change is made, but its processes may not have started: %v", err)
		result.Warnings = append(result.Warnings, warning)
	}
	result.Warnings = append(result.Warnings, admin.ProcessTroubles(supervision.Processes)...)
	return result
}

// AddText sends text in pieces, for the next request on conn to use.
func AddText(ctx context.Context, conn *admin.Conn, text []byte) error {
	for piece := range slices.Chunk(text, admin.MaxPiece) {
		if _, err := admin.Call[struct{}](ctx, conn, admin.Request{Verb: admin.AddText, Piece: piece}); err != nil {
			return err
		}
	}
	return nil
}
