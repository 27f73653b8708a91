package config

import (
	"cmp"
	"time"

	"github.com/bargemq/barge/config/internal/names"
	"github.com/bargemq/barge/ipc/sysv"
)

// Defaults and bounds.
const (
	DefaultManagerName = "QM1"
	DefaultPort        = "1414"
	DeadLetterQueue    = "SYSTEM.DEAD.LETTER.QUEUE"
	// Anonymous is the grantee that stands for everyone.
	Anonymous = names.Anonymous
	// NoLimit is the max_depth of a queue that has none.
	NoLimit = -1

	// DefaultLength and MaxLength are the default and the largest max_length.
	DefaultLength = 4 << 20
	MaxLength     = 100 << 20
	// MaxCopies is the longest chain of copy_to.
	MaxCopies = 4
	// MinHeartbeat is the shortest heartbeat of a channel.
	MinHeartbeat = 100 * time.Millisecond

	defaultHeartbeat = 10 * time.Second
	defaultKeyWindow = 24 * time.Hour
	minKeyWindow     = time.Second
	maxKeyWindow     = 366 * 24 * time.Hour
	maxRetryDelays   = 100
	maxHeartbeat     = time.Hour
	defaultHops      = 16
	minDisk          = 64 << 20
	minJournal       = 256 << 10
	maxJournal       = 1 << 30
	maxObjects       = 30_000
	maxProcesses     = 1_000
	maxCarried       = 8_000
	maxText          = names.MaxText
	maxAllowed       = 1_000
)

// A Source says who made an object, and so who may take it away.
type Source string

// The sources.
const (
	FromFile    Source = "file"      // goes when it leaves barge.toml
	FromCommand Source = "command"   // goes when it is deleted
	Assigned    Source = "assigned"  // goes when it leaves the file that head office has assigned
	Implied     Source = "implied"   // goes when nothing needs it
	Presumed    Source = "presumed"  // named by a script ahead of its definition; goes when nothing names it
	Kept        Source = "kept"      // would have gone, but messages depend on it
	Dynamic     Source = "dynamic"   // made by a program; goes when it is deleted
	Temporary   Source = "temporary" // made by a program; goes when that closes it
)

// Provisional reports whether a definition may take the object's place without replacing anything.
func (s Source) Provisional() bool { return s == Implied || s == Presumed || s == Kept }

// Manager holds the settings of the manager itself.
type Manager struct {
	Name            string `json:"name" help:"the name that partners and addresses use"`
	DeadLetterQueue string `json:"dead_letter_queue" help:"where undeliverable messages go; empty for none"`
	MaxDisk         Size   `json:"max_disk" help:"the most that the store may take; 0 for no limit"`

	DefaultTransmissionQueue string `json:"default_transmission_queue,omitempty" help:"the way to managers that have none of their own"`
	MaxHops                  int64  `json:"max_hops" help:"how many channels a message may have crossed and still be passed on"`

	KeyWindow Duration `json:"key_window,omitempty" help:"how long a put's key is remembered, if not 24h"`

	JournalSize Size `json:"journal_size,omitempty" help:"the most that trace's journal may take, if not 16MiB"`
	JournalOff  bool `json:"journal_off,omitempty" help:"keep no journal"`

	TriggerInterval Duration `json:"trigger_interval,omitempty" help:"the longest that a trigger waits to be repeated"`
}

// KeysKeptFor returns the key_window, or its default.
func (m Manager) KeysKeptFor() time.Duration {
	return cmp.Or(time.Duration(m.KeyWindow), defaultKeyWindow)
}

// NewManager returns the default settings.
func NewManager(name string) Manager {
	return Manager{Name: name, DeadLetterQueue: DeadLetterQueue, MaxHops: defaultHops}
}

// QueueType is what a queue is.
type QueueType string

// The types of queue.
const (
	Local  QueueType = "local"
	Remote QueueType = "remote"
	Kernel QueueType = "kernel"
	Alias  QueueType = "alias"
	Model  QueueType = "model"
)

var queueTypes = []QueueType{Local, Remote, Alias, Kernel, Model}

// A DeliveryMode is how programs learn of a queue's messages.
type DeliveryMode string

// The modes.
const (
	OnRequest DeliveryMode = "fetch"
	Notice    DeliveryMode = "notice"
)

// IfFull says what becomes of a put whose copy cannot be made.
type IfFull string

// The choices. Unstated means the first.
const (
	RefusePut IfFull = "refuse"
	SkipCopy  IfFull = "skip"
)

// Usage is what a local queue is for.
type Usage string

// The usages.
const (
	Normal       Usage = "normal"
	Transmission Usage = "transmission"
)

// Queue defines a queue.
type Queue struct {
	Name        string    `json:"name" help:"the queue's name"`
	Type        QueueType `json:"type" help:"local, remote, alias, model, or kernel for a System V queue"`
	Description string    `json:"description,omitempty" help:"a note for people"`
	Persistent  bool      `json:"persistent" help:"whether messages are persistent unless the put says otherwise"`
	InhibitPut  bool      `json:"inhibit_put,omitempty" help:"refuse puts, and pause channels that deliver here"`
	InhibitGet  bool      `json:"inhibit_get,omitempty" for:"local,kernel,alias,model" help:"refuse gets; on a transmission queue, stop sending"`

	Usage     Usage    `json:"usage" for:"local" help:"normal, or transmission to feed a channel"`
	MaxDepth  int64    `json:"max_depth" for:"local,kernel,model" help:"the most messages that it holds; -1 for no limit"`
	MaxBytes  Size     `json:"max_bytes,omitempty" for:"local,model" help:"the most that its messages may take in all, attachments included; 0 for no limit"`
	MaxLength Size     `json:"max_length" for:"local,kernel,model" help:"the most bytes of body and properties in one message"`
	WarnDepth int64    `json:"warn_depth,omitempty" for:"local,kernel,model" help:"the depth at which status asks for attention"`
	WarnAge   Duration `json:"warn_age,omitempty" for:"local,kernel,model" help:"the age of the oldest message at which status asks for attention"`

	BackoutThreshold int64  `json:"backout_threshold,omitempty" for:"local,model" help:"the number of backouts at which a message is moved aside"`
	BackoutQueue     string `json:"backout_queue,omitempty" for:"local,model" help:"where to, if not the dead-letter queue"`

	RetryDelay []Duration `json:"retry_delay,omitempty" for:"local,model" help:"the wait after each backout"`

	CopyTo     string `json:"copy_to,omitempty" for:"local,model" help:"the address that gets a copy of each arrival"`
	CopyIfFull IfFull `json:"copy_if_full,omitempty" for:"local,model" help:"refuse the put, or skip the copy"`

	DefaultPriority int64 `json:"default_priority,omitempty" for:"local,remote,alias,model" help:"for puts with none"`

	FIFO              bool `json:"fifo,omitempty" for:"local,model" help:"deliver by arrival, not by priority"`
	OneConsumer       bool `json:"one_consumer,omitempty" for:"local,model" help:"refuse a second consumer"`
	KeepNonPersistent bool `json:"keep_non_persistent,omitempty" for:"local,model" help:"keep them through a stop"`

	DeliveryMode DeliveryMode `json:"delivery_mode" for:"local,model" help:"fetch, or notice to tell open handles of each arrival"`
	MemoryOnly   bool         `json:"memory_only,omitempty" for:"local,model" help:"hold nothing persistent"`
	PurgeOnClose bool         `json:"purge_on_close,omitempty" for:"local,model" help:"drop non-persistent messages when the last handle closes"`
	Permanent    bool         `json:"permanent,omitempty" for:"model" help:"whether a model's queues stay until deleted, or go with their creators"`

	Triggering

	Target string `json:"target,omitempty" for:"alias" help:"the address that an alias stands for"`

	RemoteQueue       string `json:"remote_queue,omitempty" for:"remote" help:"the queue's name at the other manager; none makes this a name for that manager"`
	RemoteManager     string `json:"remote_manager,omitempty" for:"remote" help:"the other manager"`
	TransmissionQueue string `json:"transmission_queue,omitempty" for:"remote" help:"the way there, if not the queue named after that manager"`

	Key           sysv.Key `json:"key,omitempty" for:"kernel" help:"a kernel queue's key, if not one derived from its name"`
	FtokPath      string   `json:"ftok_path,omitempty" for:"kernel" help:"or the path that programs give to ftok"`
	FtokID        FtokID   `json:"ftok_id,omitempty" for:"kernel" help:"and the number or letter that they give with it"`
	ID            *int64   `json:"id,omitempty" for:"kernel" help:"or the id of an IPC_PRIVATE queue"`
	Create        *bool    `json:"create,omitempty" for:"kernel" help:"whether Barge makes the kernel queue (the default) or waits for a program to"`
	Owner         string   `json:"owner,omitempty" for:"kernel" help:"its owner; a queue that this user made may be adopted"`
	Group         string   `json:"group,omitempty" for:"kernel" help:"its group"`
	Mode          Mode     `json:"mode,omitempty" for:"kernel" help:"its permissions, such as 0660"`
	Size          Size     `json:"size,omitempty" for:"kernel" help:"how many bytes it holds, if not kernel.msgmnb"`
	Forward       string   `json:"forward,omitempty" for:"kernel" help:"the address to which whatever programs write is moved"`
	ForwardTypes  []int64  `json:"forward_types,omitempty" for:"kernel" help:"forward only these types"`
	ForwardExcept int64    `json:"forward_except,omitempty" for:"kernel" help:"or forward every type but this one"`

	MQSC   Attributes `json:"mqsc,omitempty"` // those that have no key
	Source Source     `json:"source"`
	// A dynamic queue has these.
	Model   string `json:"model,omitempty"`
	Creator string `json:"creator,omitempty"`
}

// NewQueue returns a queue with the default settings.
func NewQueue(name string, source Source) Queue {
	return Queue{Name: name, Type: Local, Persistent: true, Usage: Normal, MaxDepth: NoLimit, MaxLength: DefaultLength,
		DeliveryMode: OnRequest, Source: source}
}

// Instance returns the definition, but for its name and creator, of a queue made from the model q.
func (q Queue) Instance() Queue {
	if q.Source = Dynamic; !q.Permanent {
		q.Source, q.MemoryOnly = Temporary, true
	}
	q.Type, q.Model, q.Description, q.Permanent = Local, q.Name, "", false
	q.Persistent = q.Persistent && !q.MemoryOnly
	return q
}

// ReplyQueue is like Instance, for the queue that takes the reply to a request.
func ReplyQueue() Queue {
	q := NewQueue("", Temporary)
	q.MaxLength = MaxLength
	return q.Instance()
}

// IsDynamic reports whether a program made the queue.
func (q Queue) IsDynamic() bool { return q.Source == Dynamic || q.Source == Temporary }

// Holds reports whether the queue keeps messages at this manager.
func (q Queue) Holds() bool { return q.Type == Local || q.Type == Kernel }

// NamesManager reports whether q is an alias for a manager.
func (q Queue) NamesManager() bool { return q.Type == Remote && q.RemoteQueue == "" }

// GoesTo returns the address to which the queue passes messages on, if it does.
func (q Queue) GoesTo() string {
	if q.Type == Remote {
		return cmp.Or(q.RemoteQueue, "*") + "@" + q.RemoteManager
	}
	return q.Target + q.Forward // no queue has both
}

// Protocol is something that a listener speaks.
type Protocol string

// The protocols.
const (
	Native  Protocol = "barge" // for clients and channels
	AMQP    Protocol = "amqp"  // 1.0
	Classic Protocol = "classic"
	HTTP    Protocol = "http"
	STOMP   Protocol = "stomp" // with HTTP, over WebSocket too
)

// A Layout is the C struct that a listener's classic callers write.
type Layout string

// The layouts. Unstated means the first.
const (
	Layout64       Layout = "64-bit"
	Layout32Little Layout = "32-bit-little-endian"
	Layout32Big    Layout = "32-bit-big-endian"
)

// Listener defines a TCP port.
type Listener struct {
	Name          string     `json:"name" help:"the listener's name"`
	Address       string     `json:"address" help:"HOST:PORT to listen on"`
	Protocols     []Protocol `json:"protocols" help:"what it speaks"`
	User          string     `json:"user,omitempty" help:"who its clients are, unless they prove to be someone"`
	LoginRequired bool       `json:"login_required,omitempty" help:"refuse clients that show no password or certificate"`
	Allow         Networks   `json:"allow,omitempty" help:"the addresses or networks that may connect"`

	ClassicLayout Layout   `json:"classic_layout,omitempty" help:"the struct that classic callers write"`
	Hosts         []string `json:"hosts,omitempty" help:"further names by which HTTP callers may know it"`
	Origins       []string `json:"origins,omitempty" help:"the sites whose pages may speak STOMP over WebSocket"`

	Certificates

	IBMDefaults bool `json:"ibm_defaults,omitempty" help:"let SVRCONN channels and CHLAUTH rules say who its clients are"`

	MQSC   Attributes `json:"mqsc,omitempty"` // those that have no key
	Source Source     `json:"source"`
}

// NewListener returns a listener with the default settings.
func NewListener(name string, source Source) Listener {
	return Listener{Name: name, Address: "127.0.0.1:" + DefaultPort, Protocols: []Protocol{Native}, Source: source}
}

func (q Queue) key() string    { return q.Name }
func (c Channel) key() string  { return c.Name }
func (l Listener) key() string { return l.Name }

func (q Queue) source() Source    { return q.Source }
func (c Channel) source() Source  { return c.Source }
func (l Listener) source() Source { return l.Source }

// Named is a definition of which a manager may have many.
type Named interface {
	Definition
	object
}
