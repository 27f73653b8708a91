package admin

import (
	"bytes"
	"fmt"
	"time"

	"github.com/bargemq/barge/config"
	"github.com/bargemq/barge/ipc/secure"
	"github.com/bargemq/barge/ipc/sysv"
	"github.com/bargemq/barge/ipc/wire"
)

// A Request is a command and its arguments.
type Request struct {
	Verb     Verb             `json:"verb"`
	Name     string           `json:"name,omitempty"`
	Settings []config.Setting `json:"settings,omitempty"`
	// Purge lets a queue be deleted with its messages.
	Purge bool `json:"purge,omitempty"`
	// Resend makes ResolveChannel send the doubtful messages, not dead-letter them.
	Resend bool `json:"resend,omitempty"`
	// AcceptLoss makes ResolveChannel only forget what the partner has lost.
	AcceptLoss bool `json:"accept_loss,omitempty"`
	// Now makes Stop not wait for clients, and a channel not finish its batches.
	Now      bool           `json:"now,omitempty"`
	Revision uint64         `json:"revision,omitempty"`
	Link     Link           `json:"link,omitzero"`
	Control  config.Control `json:"control,omitzero"` // under which the reporter of Link was started
	Move     Move           `json:"move,omitzero"`
	Filter   Filter         `json:"filter,omitzero"`

	// Password is a user's new hash, or empty for no password.
	Password *string `json:"password,omitempty"`
	// Who and Privileges make a grant on the queue in Name or, with none, on the manager.
	Who        string             `json:"who,omitempty"`
	Privileges []config.Privilege `json:"privileges,omitempty"`
	Site       Site               `json:"site,omitzero"`
	Replica    ReplicaTerms       `json:"replica,omitzero"`
	SignIn     SignIn             `json:"sign_in,omitzero"`

	// Replace lets Restore set a store aside.
	Replace    bool      `json:"replace,omitempty"`
	BackupTime time.Time `json:"backup_time,omitzero"`

	Piece  []byte        `json:"piece,omitempty"`
	DryRun bool          `json:"dry_run,omitempty"`
	Agreed []string      `json:"agreed,omitempty"` // the Objects of Questions
	Format config.Format `json:"format,omitempty"`

	// Inner is a command for sites, and Words is that as it was typed.
	Inner *Request `json:"inner,omitempty"`
	Words string   `json:"words,omitempty"`
	Count int      `json:"count,omitempty"`
	// Replay has Restore ask partners for what the backup lacks.
	Replay bool `json:"replay,omitempty"`
}

// MaxPiece is how much of a file fits in one frame.
const MaxPiece = 1 << 20

// A Site is the arguments for joining two managers.
type Site struct {
	Address  string           `json:"address,omitempty"`
	Queues   []config.Pattern `json:"queues,omitempty"`
	Lifetime time.Duration    `json:"lifetime,omitempty"`
	Token    string           `json:"token,omitempty"` // for Redeem, only its secret
	Pin      secure.Peer      `json:"pin,omitempty"`

	FormerPin secure.Peer `json:"former_pin,omitempty"` // that Pin succeeds

	Shared     bool             `json:"shared,omitempty"`
	AllowAdmin bool             `json:"allow_admin,omitempty"`
	WarnAfter  *config.Duration `json:"warn_after,omitempty"`
	Groups     []string         `json:"groups,omitempty"`   // to put the site in
	Ungroups   []string         `json:"ungroups,omitempty"` // and to take it out of
}

// OwnKey is the manager's own key.
type OwnKey struct {
	Pin string `json:"pin"`
}

// Dumped is a piece of a dump, or something that it leaves out.
type Dumped struct {
	Piece    []byte `json:"piece,omitempty"`
	Omission string `json:"omission,omitempty"`
}

// UserStatus is a user's definition, without its secret.
type UserStatus struct {
	config.User
	HasPassword bool `json:"has_password"`
}

// StatusOf returns u as it may be shown.
func StatusOf(u config.User) UserStatus {
	status := UserStatus{u, u.PasswordHash != ""}
	status.PasswordHash = ""
	return status
}

// A Move says which messages to move, and where. Its zero fields select any.
type Move struct {
	To          string      `json:"to,omitempty"` // if not where each was going
	Count       int64       `json:"count,omitempty"`
	Type        int64       `json:"type,omitempty"`
	ID          []byte      `json:"id,omitempty"`
	CorrelID    []byte      `json:"correl_id,omitempty"`
	Reason      wire.Reason `json:"reason,omitempty"`
	Destination string      `json:"destination,omitempty"`
	// Where is a selector. A manager that lacks wire.Selectors would ignore it, so it must not be sent to one.
	Where string `json:"where,omitempty"`
}

// Selects reports whether m is among the messages to move, as far as all but Where goes.
func (o Move) Selects(m *wire.Message) bool {
	return sysv.Selector{Type: o.Type}.Matches(m.Type) && (o.ID == nil || bytes.Equal(o.ID, m.ID[:])) &&
		(o.CorrelID == nil || wire.SameCorrelID(o.CorrelID, m.CorrelID)) &&
		(o.Reason == 0 || o.Reason == m.DeadReason) && (o.Destination == "" || o.Destination == m.Destination)
}

// Moved is the outcome of a Move.
type Moved struct {
	Moved   int64  `json:"moved"`
	Left    int64  `json:"left"`              // selected, and refused where they were to go
	Problem string `json:"problem,omitempty"` // with the first of those
}

// Changed is the outcome of a command that changes something.
type Changed struct {
	Changes  []string `json:"changes"`
	Warnings []string `json:"warnings"`
	// Revision is that of the set of processes that the change calls for.
	Revision  uint64     `json:"revision"`
	Questions []Question `json:"questions,omitempty"`
	Token     string     `json:"token,omitempty"`
}

// A Question is one that a file has for the operator.
type Question struct {
	config.Question
	Messages int64 `json:"messages"` // that yes would delete
}

// Shortened returns c with no more than fits in a frame.
func (c Changed) Shortened() Changed {
	shorten := func(lines []string) []string {
		size := 0
		for i, line := range lines {
			if size += len(line); size > MaxPiece/2 {
				return append(lines[:i:i], fmt.Sprintf("and %d more", len(lines)-i))
			}
		}
		return lines
	}
	c.Changes, c.Warnings, c.Questions = shorten(c.Changes), shorten(c.Warnings), c.Questions[:min(len(c.Questions), 1000)]
	return c
}
