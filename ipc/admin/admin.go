// Package admin defines the commands that qmgr and the supervisor take, and
// their answers. They travel as JSON in wire's Command and Item frames, and the
// barge command prints the same JSON, so every field name is a promise.
package admin

import "github.com/dustin/go-humanize/english"

// Messages spells out a number of messages.
func Messages[T int | int64 | uint64](n T) string { return english.Plural(int(n), "message", "") }

// A Verb names a command. Its comment gives the type of the items that answer it.
type Verb string

// Commands to qmgr from a client. It passes on those for the supervisor too.
const (
	Health  Verb = "health" // ManagerHealth
	Reload  Verb = "reload" // Changed
	AddText Verb = "text"   // none; the pieces make a JSON list of config.Text
	Apply   Verb = "apply"  // Changed
	MQSC    Verb = "mqsc"   // mqsc.Result; any pieces before, and its own, make a JSON list of mqsc.Statement
	Dump    Verb = "dump"   // Dumped

	Backup    Verb = "store.backup" // Copied
	SyncTimes Verb = "store.syncs"  // Histogram

	ListQueues     Verb = "queue.list"      // QueueStatus
	ShowQueue      Verb = "queue.show"      // QueueStatus
	DefineQueue    Verb = "queue.define"    // Changed
	AlterQueue     Verb = "queue.alter"     // Changed
	DeleteQueue    Verb = "queue.delete"    // Changed
	ClearQueue     Verb = "queue.clear"     // Changed
	MoveMessages   Verb = "queue.move"      // Moved, after each transaction
	ListChannels   Verb = "channel.list"    // ChannelStatus
	ShowChannel    Verb = "channel.show"    // ChannelStatus
	DefineChannel  Verb = "channel.define"  // Changed
	AlterChannel   Verb = "channel.alter"   // Changed
	DeleteChannel  Verb = "channel.delete"  // Changed
	StartChannel   Verb = "channel.start"   // Changed
	StopChannel    Verb = "channel.stop"    // Changed
	RestartChannel Verb = "channel.restart" // Changed
	PingChannel    Verb = "channel.ping"    // Pong
	ResolveChannel Verb = "channel.resolve" // Changed

	ListProcesses Verb = "process.list"   // config.Process
	ShowProcess   Verb = "process.show"   // config.Process
	DefineProcess Verb = "process.define" // Changed
	AlterProcess  Verb = "process.alter"  // Changed
	DeleteProcess Verb = "process.delete" // Changed

	ListListeners  Verb = "listener.list"   // config.Listener
	ShowListener   Verb = "listener.show"   // config.Listener
	DefineListener Verb = "listener.define" // Changed
	AlterListener  Verb = "listener.alter"  // Changed
	DeleteListener Verb = "listener.delete" // Changed

	ListUsers  Verb = "user.list"   // UserStatus
	ShowUser   Verb = "user.show"   // UserStatus
	DefineUser Verb = "user.define" // Changed
	AlterUser  Verb = "user.alter"  // Changed
	DeleteUser Verb = "user.delete" // Changed

	ListGroups  Verb = "group.list"   // config.Group
	ShowGroup   Verb = "group.show"   // config.Group
	DefineGroup Verb = "group.define" // Changed
	AlterGroup  Verb = "group.alter"  // Changed
	DeleteGroup Verb = "group.delete" // Changed

	ListGrants Verb = "grant.list"   // config.Grant
	Grant      Verb = "grant.add"    // Changed
	Revoke     Verb = "grant.remove" // Changed
	Key        Verb = "key"          // OwnKey
	Invite     Verb = "site.invite"  // Changed
	Join       Verb = "site.join"    // Changed
	RevokeSite Verb = "site.revoke"  // Changed

	ShowManager Verb = "manager.show" // config.Manager
	WhoAmI      Verb = "whoami"       // Identity
	ConsoleLink Verb = "console.link" // SignInCode
)

// Commands to qmgr from a listener or a chanmgr.
const (
	OwnDefinition Verb = "definition"     // config.Listener or config.Channel
	ReportLink    Verb = "report"         // none
	Redeem        Verb = "site.redeem"    // none
	Repin         Verb = "site.repin"     // none
	HasWork       Verb = "channel.wanted" // none; an on-demand channel at rest gets an error
	WhyNoChannel  Verb = "channel.absent" // the name of the shared channel that carries it, or else its error says
	OpenSession   Verb = "console.open"   // Session
	CloseSession  Verb = "console.close"  // none
)

// Commands to a barge-qmgr that is run for one job on a stopped manager. It takes Backup too.
const (
	Verify  Verb = "store.verify"  // Copied, with no Piece
	Salvage Verb = "store.salvage" // Copied
	Restore Verb = "store.restore" // Copied, with no Piece; the pieces come on its standard input
)

// Commands to the supervisor.
const (
	Processes Verb = "processes" // Supervision, once the processes match Revision
	Stop      Verb = "stop"      // none; the connection then ends when the manager has stopped
)
