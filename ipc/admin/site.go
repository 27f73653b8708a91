package admin

import (
	"time"

	"github.com/bargemq/barge/config"
	"github.com/bargemq/barge/ipc/wire"
)

// Commands about the sites that a manager has invited. Where one says "sites", its Name may be a site's,
// a prefix with *, or a group's.
const (
	ListSites    Verb = "site.list"    // SiteStatus, of the sites or of all
	ShowSite     Verb = "site.show"    // SiteStatus
	AlterSites   Verb = "site.alter"   // Changed
	StartSites   Verb = "site.start"   // Changed
	StopSites    Verb = "site.stop"    // Changed
	ResolveSites Verb = "site.resolve" // Changed
	RemoveSite   Verb = "site.remove"  // Changed

	RunAtSite   Verb = "site.run"    // those of Inner, which takes any pieces before
	OrderSites  Verb = "site.order"  // Changed; it keeps Inner for each of the sites
	ListOrders  Verb = "site.orders" // Order; with a Name, just that one and its Outcomes
	CancelOrder Verb = "site.cancel" // Changed

	Assign          Verb = "site.assign"      // Changed; the pieces before make a JSON list of one config.Text
	TryAssignment   Verb = "site.try"         // Differences, for each of the sites as it answers
	Unassign        Verb = "site.unassign"    // Changed
	ListAssignments Verb = "site.assignments" // Assignment; with a Name, just that one and its Content

	RotateKey Verb = "key.rotate" // Changed
	Trace     Verb = "trace"      // TraceEvent; Name is an id, a key or a correlation id
	LogTail   Verb = "log.tail"   // Dumped; the last Count lines of the log
)

// SiteState is how a site stands with the manager that invited it.
type SiteState string

// The states.
const (
	SiteInvited      SiteState = "invited" // it has yet to join
	SiteConnected    SiteState = "connected"
	SiteDisconnected SiteState = "disconnected"
	SiteStopped      SiteState = "stopped" // by an operator here
	SiteRevoked      SiteState = "revoked"
)

// SiteStatus is what is known of a site. What the site has not reported is null, never zero.
type SiteStatus struct {
	Name      string          `json:"name"`
	State     SiteState       `json:"state"`
	Connected bool            `json:"connected"`
	LastSeen  *time.Time      `json:"last_seen"`
	Shared    bool            `json:"shared"`
	Groups    []string        `json:"groups"`
	WarnAfter config.Duration `json:"warn_after,omitempty"`

	BacklogHere       int64 `json:"backlog_here"` // for the site
	OldestHereSeconds int64 `json:"oldest_here_seconds"`

	ReportedAt         *time.Time `json:"reported_at"` // of the last change
	Version            *string    `json:"version"`
	BacklogThere       *int64     `json:"backlog_there"` // for this manager
	OldestThereSeconds *int64     `json:"oldest_there_seconds"`
	DeadLetters        *int64     `json:"dead_letters"`
	DiskBytes          *int64     `json:"disk_bytes"`
	DiskFreeBytes      *int64     `json:"disk_free_bytes"`
	// Admin is the privilege that the site has given this manager: unlimited, display or none.
	Admin *config.Privilege `json:"admin"`

	OrdersWaiting int `json:"orders_waiting"`
	// Assigned is "applied" or "pending", if any definitions are.
	Assigned string `json:"assigned,omitempty"`

	Attention      []string        `json:"attention"`
	AttentionItems []AttentionItem `json:"attention_items"`
}

// SiteCounts sums up the sites, for status.
type SiteCounts struct {
	All       int `json:"all"`
	Connected int `json:"connected"`
	InTrouble int `json:"in_trouble"`
}

// An Order is a change that waits for each of some sites.
type Order struct {
	Number  uint64    `json:"number"`
	Time    time.Time `json:"time"`
	User    string    `json:"user"`
	Sites   string    `json:"sites"` // as they were named
	Command string    `json:"command"`

	Waiting  int       `json:"waiting"`
	Done     int       `json:"done"`
	Failed   int       `json:"failed"`
	Outcomes []Outcome `json:"outcomes,omitempty"`
}

// OutcomeState is how far an order has got at one site.
type OutcomeState string

// The states.
const (
	OrderWaiting OutcomeState = "waiting"
	OrderDone    OutcomeState = "done"
	OrderFailed  OutcomeState = "failed"
)

// An Outcome is that of an order at one site.
type Outcome struct {
	Site  string       `json:"site"`
	State OutcomeState `json:"state"`
	Time  time.Time    `json:"time,omitzero"`
	Text  string       `json:"text,omitempty"`
}

// An Assignment is a file of definitions that is kept applied at some sites.
type Assignment struct {
	Sites   string    `json:"sites"` // as they were named
	File    string    `json:"file"`
	Time    time.Time `json:"time"`
	User    string    `json:"user"`
	Applied int       `json:"applied"` // at how many sites
	Pending int       `json:"pending"`
	Content string    `json:"content,omitempty"`
}

// Differences are what an assignment would change at one site.
type Differences struct {
	Site     string   `json:"site"`
	Changes  []string `json:"changes"`
	Warnings []string `json:"warnings"`
	Error    string   `json:"error,omitempty"`
}

// A TraceEvent is something that has happened to a message, or is so now.
type TraceEvent struct {
	ID      string    `json:"id"`
	Site    string    `json:"site"`
	Time    time.Time `json:"time,omitzero"`
	Event   string    `json:"event"`
	Queue   string    `json:"queue,omitempty"`
	Who     string    `json:"who,omitempty"`     // a user
	Partner string    `json:"partner,omitempty"` // that it came from or went to
	// Destination is where a message on a transmission queue, or a dead letter, is going.
	Destination string      `json:"destination,omitempty"`
	Reason      wire.Reason `json:"reason,omitempty"`
	Text        string      `json:"text,omitempty"`

	Topic        string `json:"topic,omitempty"`
	Subscription string `json:"subscription,omitempty"`
	// A message for many sites or for a topic has these on the last event of each place that it was for.
	Target  string       `json:"target,omitempty"`
	Outcome TraceOutcome `json:"outcome,omitempty" help:"reached, confirmed, pending, missed or unknown"`
}

// A TraceOutcome says whether one of the places that a message was for has it.
type TraceOutcome string

// The outcomes.
const (
	TargetReached   TraceOutcome = "reached"   // it is on its queue there, or has been got
	TargetConfirmed TraceOutcome = "confirmed" // the site confirmed it, and has not said what came next
	TargetPending   TraceOutcome = "pending"   // it is on its way
	TargetMissed    TraceOutcome = "missed"    // it was superseded, dropped, dead-lettered or the like
	TargetUnknown   TraceOutcome = "unknown"
)
