// Package command carries out administrative commands, and words the manager's status.
//
// A client's verbs are in one table, in table.go, with the privilege that each needs: a new
// command is a row there and a method of call. The few verbs that a listener's or a channel's
// process may use are in children.go. What status says of channels is in status.go, and what
// it says needs attention is in health.go.
//
// A command runs on its connection's goroutine, and takes the engine's lock only in short
// spells. A name may come to mean another queue between those, so a command checks its
// caller's rights again in the same spell in which it reads or changes anything.
package command

import (
	"context"
	"maps"
	"net"
	"sync"
	"time"

	"github.com/rs/zerolog"

	"github.com/bargemq/barge/config"
	"github.com/bargemq/barge/internal/attention"
	"github.com/bargemq/barge/ipc/admin"
	"github.com/bargemq/barge/ipc/home"
	"github.com/bargemq/barge/ipc/wire"
	"github.com/bargemq/barge/qmgr/engine"
	"github.com/bargemq/barge/qmgr/internal/authn"
	"github.com/bargemq/barge/qmgr/internal/configfile"
	"github.com/bargemq/barge/qmgr/internal/define"
	"github.com/bargemq/barge/qmgr/internal/driver"
	"github.com/bargemq/barge/qmgr/internal/estate"
	"github.com/bargemq/barge/qmgr/internal/member"
	"github.com/bargemq/barge/qmgr/internal/process"
	"github.com/bargemq/barge/qmgr/internal/trace"
)

// Deps is all that commands can reach of the manager.
type Deps struct {
	Dir        home.Dir
	Log        zerolog.Logger
	Driver     *driver.Driver
	Definer    *define.Definer
	ConfigFile *configfile.Applier
	Publisher  *process.Publisher
	Authn      *authn.Authenticator
	Estate     *estate.Estate
	Tracer     *trace.Tracer
	SyncTimes  func() admin.Histogram
	Member     *member.Member // nil unless the manager is replicated
	// Restart has qmgr cut its connections and start again. It hands over to a successor, unless that is "".
	Restart func(successor string)
}

// A Conn is all that commands can reach of the connection that they came on.
type Conn struct {
	Life    context.Context // ends when the manager stops
	Socket  net.Conn        // only to see whether the caller has hung up; nil for an errand
	Hello   wire.Hello
	Caller  engine.Caller
	Via     string // the replica that has passed it on, if any
	PID     int    // of a local caller
	Host    string // the address of any other
	Peer    Peer
	Session *engine.Session

	id      uint64 // in the Handler's register
	since   time.Time
	text    []byte         // of the files or the script that the caller is sending in pieces
	errand  *estate.Errand // nil unless head office has sent the command
	reports bool           // it has said how a channel is
}

// A Peer takes the frames of an answer.
type Peer interface {
	engine.Peer
	AwaitRoom(context.Context) error
}

func (c *Conn) hungUp() bool { return c.Socket != nil && wire.HungUp(c.Socket) }

// A Handler carries out the commands of all connections.
type Handler struct {
	Deps
	engine       *engine.Engine
	troubleDates attention.Dates
	register     register
	rotating     sync.Mutex // the manager's key; it comes before every other lock

	// What the other processes have reported, under the engine's lock.
	links  map[string]reportedLink // by channel
	strays []strayCall             // the latest first
}

// NewHandler returns a Handler.
func NewHandler(deps Deps) *Handler {
	return &Handler{
		Deps:     deps,
		engine:   deps.Driver.Engine(),
		register: register{started: time.Now(), byID: map[uint64]*Conn{}},
		links:    map[string]reportedLink{},
	}
}

// Handle carries out one command, and answers it. The caller does not have the engine's lock.
func (h *Handler) Handle(conn *Conn, f *wire.Command) {
	request, err := admin.Parse(f)
	if err == nil {
		c := call{Handler: h, Conn: conn, Request: request, number: f.Request}
		if conn.Hello.Role == wire.RoleClient {
			err = c.forClient()
		} else {
			err = c.forChild()
		}
	}
	h.Driver.Lock()
	defer h.Driver.DispatchAndUnlock()
	conn.Peer.Send(wire.Outcome(f.Request, define.AsRefusal(err)), h.engine.Written())
	conn.Session.Commanding(false)
}

// Disconnected forgets what was reported over a connection that has ended. The caller has the engine's lock.
func (h *Handler) Disconnected(conn *Conn) {
	h.register.remove(conn)
	if conn.reports {
		maps.DeleteFunc(h.links, func(_ string, l reportedLink) bool { return l.from == conn })
	}
}

// catalog is for under the lock.
func (h *Handler) catalog() *config.Catalog { return h.engine.Catalog() }

// A call is a command that is being carried out.
type call struct {
	*Handler
	*Conn
	admin.Request
	number uint64
	permit permit
}

func (c call) forClient() error {
	command, known := commands[c.Verb]
	if !known {
		return admin.UnknownVerb(c.Verb)
	}
	if c.DryRun && c.Verb != admin.Apply && c.Verb != admin.MQSC {
		return wire.Errorf(wire.BadOption, "%s has no dry run", c.Verb)
	}
	c.permit = permit{command.needs, command.also}
	c.Driver.Lock()
	c.Session.Commanding(true)
	err := c.Authorised()
	c.Driver.DispatchAndUnlock()
	if err != nil {
		return err
	}
	return command.run(c)
}

// edit changes the definitions on the caller's behalf.
func (c call) edit(change func(*define.Draft) error) (admin.Changed, error) {
	return c.Definer.Apply(define.Edit{Make: change, By: c})
}

// audit logs what the caller has done.
func (c call) audit(changes ...string) {
	log := c.Log.With().Str("user", c.Caller.User).Str("from", c.Caller.From).Str("command", string(c.Verb)).Logger()
	define.LogChanges(log, changes, "carried out a command")
}

// replySpell is about how many bytes of a reply are queued each time that the lock is taken.
const replySpell = 256 << 10

// reply sends items once all that they could tell of is synced. The caller does not have the lock.
func reply[T any](c call, items ...T) error {
	frames, err := admin.Items(c.number, items...)
	for len(frames) > 0 && err == nil {
		c.Driver.Lock()
		for size := 0; len(frames) > 0 && size < replySpell; frames = frames[1:] {
			c.Peer.Send(frames[0], c.engine.Written())
			size += len(frames[0].(*wire.Item).JSON)
		}
		c.Driver.DispatchAndUnlock()
		if len(frames) > 0 {
			err = c.Peer.AwaitRoom(c.Life)
		}
	}
	return err
}
