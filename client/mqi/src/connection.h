// A connection is what an MQHCONN stands for. It outlives its links.
#pragma once

#include "link.h"
#include "table.h"

// A unit is the unit of work, which begins with its first put or get.
typedef struct {
	uint64_t id; // 0 if there is none
	bool persistent;
	bool lost; // some of it went with a link, so it can only be backed out
} unit;

// A fate is what became of the last numbered request on the link before this one.
typedef enum { NOT_DONE, TOOK_EFFECT, UNKNOWN } fate;

typedef struct {
	bool registered;
	bool suspended;
	bool started; // it has been told so
	MQCBD description;
} callback;

typedef struct {
	MQHCONN handle;
	target target;
	manager_link link;
	table objects;
	unit unit;
	fate fate;
	bool manager_restarted;
	bool reconnecting;
	MQLONG async_puts;
	outcome foreseen; // a refusal that needs no explaining

	// The message in hand, and the memory of its fields.
	delivery delivery;
	buffer delivered, long_body, presented;

	// The ids of the messages that were last browsed, for their tokens.
	buffer browsed;
	uint64_t browses;

	// For callbacks.
	callback events;
	MQPTR connection_area;
	bool started, suspended;
	int callback_depth;
	int alarm; // an eventfd that ends the dispatcher's wait, or -1

	// These are under the library's lock. The rest are the holder's.
	pthread_cond_t released;
	pthread_t holder;
	int holds;    // more than 1 within a callback
	int waiters;  // for a turn
	int stoppers; // among those
	int outwaiters;
	uint64_t maker; // the thread that made it, unless it is shared
	bool blocks, dispatching, dispatcher_holds, closed;
} connection;

// connection_add gives a new connection its handle. The caller holds it.
outcome connection_add(connection **added, bool shared, bool blocks);

// connection_of_thread returns the handle of this thread's own connection to a target, or 0.
MQHCONN connection_of_thread(const target *t);

// connection_close makes the handle invalid. The connection is freed when the last thread leaves it.
void connection_close(connection *c);

bool connection_exists(MQHCONN handle);

// A hold is one thread's turn at a connection.
typedef struct {
	connection *connection;
	int cancel_state;
} hold;

// While a link is replaced, the call that met the break has its handles and its message in use. So the event handler
// may make only calls that are HARMLESS. A STOPPING call is one too, and also has a dispatcher give up reconnecting.
typedef enum { ORDINARY, HARMLESS, STOPPING } manner;

outcome connection_enter(MQHCONN handle, manner m, hold *h);
void connection_leave(hold *h);

// ENTER declares c, and holds it to the end of the block.
#define ENTER(c, handle) ENTER_AS(c, handle, ORDINARY)
#define ENTER_AS(c, handle, m)                                   \
	__attribute__((cleanup(connection_leave))) hold hold_ = {0}; \
	TRY(connection_enter(handle, m, &hold_));                    \
	connection *c = hold_.connection

// A dispatcher keeps a connection from being freed, between connection_adopt and connection_disown. Each
// connection_take_turn lets other threads go first, and returns with the connection held.
void connection_adopt(connection *c);
void connection_take_turn(connection *c, bool holds_already, bool waits_if_suspended);
void connection_disown(connection *c, bool holds);

// connection_outwait_dispatcher lets one that has been stopped see that, and end. The caller holds the connection.
void connection_outwait_dispatcher(connection *c);

// connection_is_given_up reports whether another thread waits to stop the dispatcher.
bool connection_is_given_up(connection *c);

// begin_request starts a frame, and writes a new request number in it.
uint64_t begin_request(connection *c, frame_kind kind, size_t *start);

// write_close ends a stream, an upload or a handle. What the stream holds counts no backout.
uint64_t write_close(connection *c, uint64_t stream, disposal how);

// write_forget says that a ticket will not be recalled.
void write_forget(connection *c, span ticket);

// next_frame returns the next that is not about a handle or the link itself.
outcome next_frame(connection *c, int64_t deadline, int alarm, frame *f);

// await_answer passes over the answers to requests that have been given up. A Done is returned as its outcome.
outcome await_answer(connection *c, uint64_t request, int64_t deadline, frame *f);

// await_kind waits for ever, for an answer of one kind.
outcome await_kind(connection *c, uint64_t request, frame_kind kind, frame *f);

// command sends one of the manager's commands, and keeps the last item of its answer.
outcome command(connection *c, span request, buffer *item);

// reconnect replaces a link that has broken, if the program has asked for that.
outcome reconnect(connection *c);

// again reports whether a step that can be repeated has met a broken link, which has been replaced.
bool again(connection *c, outcome *o);

// unit_join returns the id of the unit of work, and begins one if need be.
uint64_t unit_join(connection *c);

outcome unit_commit(connection *c);
outcome unit_back_out(connection *c);

// needs refuses what a manager of the first release would ignore.
outcome needs(const connection *c, uint64_t feature, const char *what);
