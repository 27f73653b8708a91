// Package attention names the kinds of thing that status can ask an operator to see to.
// Scripts rely on their codes, so none ever changes. docs/troubleshooting.md lists them.
package attention

import (
	"fmt"
	"slices"
	"time"

	"github.com/bargemq/barge/ipc/admin"
)

// A Kind is one code, and how much it matters.
type Kind struct {
	code     string
	severity admin.Severity
}

// Code returns the code of its items.
func (k Kind) Code() string { return k.code }

// Codes lists that of every Kind.
var Codes []string

func critical(code string) Kind { return newKind(code, admin.Critical) }
func warning(code string) Kind  { return newKind(code, admin.Warning) }

func newKind(code string, severity admin.Severity) Kind {
	Codes = append(Codes, code)
	return Kind{code, severity}
}

// The kinds. A critical one has stopped or lost messages.
var (
	ProcessDown     = critical("process_down")
	ProcessRestless = warning("process_restarting")
	FileMissing     = warning("file_missing")
	LogFailing      = warning("log_failing")
	FileChanged     = warning("definitions_not_applied")
	AccessLocked    = critical("access_locked")
	Certificate     = warning("certificate")
	KeyReplaced     = critical("key_replaced")
	Replica         = critical("replica")

	StoreFull  = critical("store_full")
	DiskLow    = warning("disk_low")
	MemoryFull = critical("memory_full")

	DeadLetters   = warning("dead_letters")
	ReportDropped = warning("report_dropped")
	ObjectKept    = warning("object_kept")
	KernelQueue   = critical("kernel_queue")
	QueueUnserved = critical("queue_unserved")
	QueueFull     = critical("queue_full")
	QueueDeep     = warning("queue_deep")
	QueueOld      = warning("queue_old")

	TriggerUnserved = warning("trigger_unserved")

	SubscriptionFull     = critical("subscription_full")
	SubscriptionUnread   = warning("subscription_unread")
	SubscriptionDropping = warning("subscription_dropping")

	ChannelDown    = critical("channel_down")
	ChannelPaused  = critical("channel_paused")
	ChannelStopped = warning("channel_stopped")
	ChannelStalled = critical("channel_stalled")
	CallerRefused  = warning("caller_refused")
	AddressWaiting = warning("address_waiting")
	HalfReceived   = warning("half_received")
	Namesake       = critical("name_in_use_twice")
	PartnerTooOld  = warning("partner_too_old")
	PartnerLost    = critical("partner_lacks_messages")
	MessagesLost   = critical("messages_missing")

	SiteSilent   = critical("site_silent")
	SiteBehind   = warning("site_behind")
	SiteCritical = critical("site_critical")
	SiteWarning  = warning("site_warning")
	SiteRevoked  = warning("site_revoked")
	NotAssigned  = warning("assignment_not_applied")
	OrderFailed  = warning("order_failed")
	ChangeUndone = warning("change_undone")
)

// Unknown stands for a time that whoever reports an item does not have. It becomes when the item was first noticed.
var Unknown time.Time

// Of returns an item about an object, such as "queue ORDERS".
func (k Kind) Of(object string, since time.Time, format string, args ...any) admin.AttentionItem {
	text := fmt.Sprintf(format, args...)
	return admin.AttentionItem{Code: k.code, Object: object, Severity: k.severity, Since: since, Text: text}
}

// Each returns an item for each of some sentences.
func (k Kind) Each(object string, since time.Time, texts []string) (items []admin.AttentionItem) {
	for _, text := range texts {
		items = append(items, k.Of(object, since, "%s", text))
	}
	return items
}

// Is reports whether an item is of this kind.
func (k Kind) Is(item admin.AttentionItem) bool { return item.Code == k.code }

// Manager is the object of what concerns no other.
const Manager = "manager"

// Add keeps a health's items and its sentences in step.
func Add(health *admin.ManagerHealth, items ...admin.AttentionItem) {
	health.AttentionItems = append(health.AttentionItems, items...)
	health.Attention = append(health.Attention, Texts(items)...)
}

// Set is Add, in place of what the health had.
func Set(health *admin.ManagerHealth, items []admin.AttentionItem) {
	health.AttentionItems = []admin.AttentionItem{}
	health.Attention = []string{}
	Add(health, items...)
}

// Texts returns the sentences of some items.
func Texts(items []admin.AttentionItem) (texts []string) {
	for _, item := range items {
		texts = append(texts, item.Text)
	}
	return texts
}

// Worst returns at most some items of each kind: the critical first, and then the oldest.
func Worst(items []admin.AttentionItem, ofEachKind int) (worst []admin.AttentionItem) {
	counts := map[string]int{}
	for _, item := range slices.SortedStableFunc(slices.Values(items), Compare) {
		counts[item.Code]++
		if counts[item.Code] <= ofEachKind {
			worst = append(worst, item)
		}
	}
	return worst
}

// Compare puts the worse of two items first.
func Compare(a, b admin.AttentionItem) int {
	switch a.Severity {
	case b.Severity:
		return a.Since.Compare(b.Since)
	case admin.Critical:
		return -1
	}
	return 1
}
