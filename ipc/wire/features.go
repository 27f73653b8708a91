package wire

import "time"

// Features are bits by which two ends agree on what a released one does not know. Each end
// offers all that it has, and they use those that both have.
//
// A client offers them in its Hello, and qmgr answers in the Welcome. Two managers' qmgr
// processes offer and answer in Open and Opened, which a released chanmgr strips of them.
// A few are for the chanmgr processes to agree.
const (
	// Zstd makes one zstd stream of all that a sender says after the Welcome.
	Zstd uint64 = 1 << iota
	// OrderlyClose has a client say when it has failed. Without it, any Close or end of a
	// connection is a failure of the messages that it leaves unsettled.
	OrderlyClose
	// WaitsAside has a put that waits for room hold up only its own pipeline or transaction.
	WaitsAside
	// Declarations are Declare and Room and, on a channel, Withdraw, Return, Shortage and
	// the Fragment of a chunk.
	Declarations
	// Fragments are those of a message.
	Fragments
	// Backlogs has a sender say what it has yet to send.
	Backlogs
	// Headers are a message's Header, Due and Reports, and a Put's Delay.
	Headers
	// Keys are a Put's.
	Keys
	// Selectors are a Selection's Where, and that of a move.
	Selectors
	// Heartbeats has qmgr send a client a Heartbeat each ClientBeat. A client offers it only if it has
	// another address to try, so it is not among ClientFeatures.
	Heartbeats
	// Talks is the Talk frame.
	Talks
	// Recoveries are an Opened's Recovery, a Resumed's fields, and a Batch's Again.
	Recoveries
	// Successions says that a partner can follow the rotation of a key. Like Zstd it is for the chanmgr
	// processes, which say so before their handshake.
	Successions
	// Topics are the addresses of topics, subscriptions and many sites, and a Header's Supersede and Retain.
	Topics
	// JMS is what that needs of qmgr: a Credit's Drain, a Settle's Declined, a Close's Lost, Claim, and a queue
	// ForReplies from anywhere.
	JMS
	// Deltas leaves out of each Batch and Confirm what is as it was in the last. It too is for the chanmgr processes.
	Deltas
	// Bundles are Puts and Acks, and a Stored's More.
	Bundles
)

// ClientBeat is the interval of Heartbeats.
const ClientBeat = 400 * time.Millisecond

// The features that this version has.
const (
	ClientFeatures  = OrderlyClose | WaitsAside | Declarations | Headers | Keys | Selectors | Topics | JMS | Bundles
	ChannelFeatures = Declarations | Fragments | Backlogs | Headers | Talks | Recoveries
)
