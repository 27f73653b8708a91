package command

import (
	"cmp"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/bargemq/barge/config"
	"github.com/bargemq/barge/config/mqsc"
	"github.com/bargemq/barge/ipc/admin"
	"github.com/bargemq/barge/ipc/wire"
	"github.com/bargemq/barge/qmgr/internal/define"
)

const (
	// connectionSpell is about how many connections and handles are described each time that the lock is taken.
	connectionSpell = 512
	// maxProgramName is how much is shown of what a program calls itself.
	maxProgramName = 64
)

// A register has the open connections. Its lock comes after every other.
type register struct {
	sync.Mutex
	started time.Time
	made    uint32
	byID    map[uint64]*Conn
}

// Connected numbers a connection, for DISPLAY CONN. Those of another run have other numbers.
func (h *Handler) Connected(conn *Conn) {
	r := &h.register
	r.Lock()
	defer r.Unlock()
	r.made++
	conn.id = uint64(r.started.Unix())<<32 | uint64(r.made)
	conn.since = time.Now()
	r.byID[conn.id] = conn
}

func (r *register) remove(conn *Conn) {
	r.Lock()
	defer r.Unlock()
	delete(r.byID, conn.id)
}

func (r *register) find(id uint64) *Conn {
	r.Lock()
	defer r.Unlock()
	return r.byID[id]
}

func (r *register) all() []*Conn {
	r.Lock()
	defer r.Unlock()
	return slices.Collect(maps.Values(r.byID))
}

func (r *register) count() int {
	r.Lock()
	defer r.Unlock()
	return len(r.byID)
}

// connections describes them all, oldest first. It takes the engine's lock in short spells.
func (h *Handler) connections() (all []mqsc.Connection) {
	conns := h.register.all()
	slices.SortFunc(conns, func(a, b *Conn) int { return cmp.Compare(a.id, b.id) })
	for len(conns) > 0 {
		h.Driver.Lock()
		for work := 0; len(conns) > 0 && work < connectionSpell; conns = conns[1:] {
			if c := conns[0]; !c.Session.Ended() {
				all = append(all, c.describe())
				work += len(all[len(all)-1].Uses)
			}
			work++
		}
		h.Driver.DispatchAndUnlock()
	}
	return all
}

// describe is for under the lock.
func (c *Conn) describe() mqsc.Connection {
	described := mqsc.Connection{
		ID:        c.id,
		Since:     c.since,
		User:      c.Caller.User,
		Program:   fmt.Sprintf("%.*s", maxProgramName, c.Hello.Manager),
		PID:       c.PID,
		Host:      c.Host,
		System:    c.Hello.Role != wire.RoleClient,
		Unsettled: c.Session.Unsettled(),
		Uses:      c.Session.Uses(),
	}
	switch {
	case c.Hello.Role == wire.RoleChannel:
		described.Program = admin.RoleChanmgr.Program()
		described.Channel = c.Hello.Name
	case described.System:
		described.Program = admin.RoleListener.Program()
	case c.Caller.Channel != nil:
		described.Channel = c.Caller.Channel()
	}
	return described
}

// namedConnections asks the kernel for the names of the local programs that have given none.
func (h *Handler) namedConnections() []mqsc.Connection {
	all := h.connections()
	names := map[int]string{}
	for i, c := range all {
		conn := h.register.find(c.ID)
		if c.Program != "" || c.PID == 0 || conn == nil || conn.Via != "" {
			continue
		}
		if _, asked := names[c.PID]; !asked {
			name, _ := os.ReadFile(fmt.Sprintf("/proc/%d/comm", c.PID)) // it may have gone, or be hidden
			names[c.PID] = strings.TrimSpace(string(name))
		}
		all[i].Program = names[c.PID]
	}
	return all
}

// hasDisplayAuthority reports, under the lock, whether the caller has DSP on anything, and so may run MQSC.
func (c call) hasDisplayAuthority() bool {
	rights := c.engine.Rights()
	return c.errand == nil &&
		(c.Session.MayInspectAny() || rights.Gate.GivesDisplay(c.Caller.User, c.Caller.Groups, rights))
}

// viewer is nil for a caller who may see everything.
func (c call) viewer() *mqsc.Viewer {
	c.Driver.Lock()
	defer c.Driver.DispatchAndUnlock()
	if c.Session.Administers(config.Display) {
		return nil
	}
	return &mqsc.Viewer{
		User:     c.Caller.User,
		Groups:   c.Caller.Groups,
		AnyQueue: c.Session.MayInspectAny(),
		Queue: func(name string) bool {
			c.Driver.Lock()
			defer c.Driver.DispatchAndUnlock()
			return c.Session.MayInspect(name)
		},
	}
}

// End implements mqsc.Ender.
func (s *scripted) End(e mqsc.Ending) error {
	if s.DryRun {
		return nil
	}
	c := s.changer()
	err := c.ifAuthorised(func() error {
		c.engine.EndLinks(e.Channel, e.Partners, e.Now)
		if e.Rest {
			c.engine.Rest(e.Channel)
		}
		if e.Rest && e.Now {
			c.engine.Cut(e.Channel)
		}
		return nil
	})
	if err == nil && e.Rest {
		err = c.clearStop(e.Channel)
	}
	if err != nil {
		return err
	}
	cause := wire.Errorf(wire.ConnectionBroken, "an operator has ended this connection, by STOP CHANNEL(%s): "+
		"connect again", e.Channel)
	for _, id := range e.Connections {
		if conn := s.register.find(id); conn != nil {
			s.Driver.Lock()
			conn.Session.Dismiss(cause)
			s.Driver.DispatchAndUnlock()
		}
	}
	s.audit("ended instances of channel " + e.Channel)
	return nil
}

// clearStop lets a channel run again, and does not wake it.
func (c call) clearStop(channel string) error {
	_, err := c.edit(func(d *define.Draft) error {
		if def := d.Channels[channel]; def.Stopped() {
			def.Control = config.Control{Starts: def.Control.Starts + 1}
			d.Put(def)
		}
		return nil
	})
	return err
}
