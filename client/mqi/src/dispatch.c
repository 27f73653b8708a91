// The dispatcher gives each consumer a message in turn. Between turns, any other thread may have the connection.
#include "callback.h"
#include "fetch.h"
#include "get.h"
#include "match.h"

// A consumer that cannot wait at the manager looks this often, in milliseconds.
enum { POLL_INTERVAL = 50 };

static bool is_active(const object *o) { return o->consumer != NULL && !o->consumer->callback.suspended; }

// patience_ends returns when a consumer is to be told that there is no message.
static int64_t patience_ends(const consumer *k) {
	MQLONG interval = k->options.Options & MQGMO_WAIT ? k->options.WaitInterval : 0;
	if (interval == MQWI_UNLIMITED || (interval == 0 && !k->has_consumed)) {
		return NEVER;
	}
	return k->quiet_since + interval;
}

static bool start_one(connection *c, callback *cb, MQHOBJ hobj) {
	bool is_told = cb->registered && !cb->started && (cb->description.Options & MQCBDO_START_CALL);
	cb->started = cb->registered;
	if (is_told) {
		notify(c, cb, hobj, MQCBCT_START_CALL, 0);
	}
	return is_told;
}

static void end_with(connection *c, outcome cause) {
	c->started = false;
	EACH(object, o, &c->objects) {
		if (o->consumer != NULL &&
			(!c->events.registered || o->consumer->callback.description.Options & MQCBDO_EVENT_CALL)) {
			notify(c, &o->consumer->callback, o->handle, MQCBCT_EVENT_CALL, cause);
		}
	}
	callback_event(c, cause);
	stop_callbacks(c);
}

static void give(connection *c, object *o, outcome result, MQMD *md, MQGMO *gmo, span data) {
	consumer *k = o->consumer;
	bool stays = result == WARNING(MQRC_TRUNCATED_MSG_FAILED);
	// The callback may write in its buffer, and may get other messages while it has it.
	SCOPED buffer copy = {0};
	append(&copy, first(data, (size_t)gmo->ReturnedLength));
	MQCBC context = {
		.CallType = stays || (gmo->Options & BROWSES) ? MQCBCT_MSG_NOT_REMOVED : MQCBCT_MSG_REMOVED,
		.Hobj = o->handle,
		.CompCode = completion_of(result),
		.Reason = reason_of(result),
		.State = stays ? MQCS_SUSPENDED_USER_ACTION : MQCS_NONE,
		.DataLength = (MQLONG)data.length,
		.BufferLength = gmo->ReturnedLength,
	};
	k->callback.suspended = stays;
	k->has_consumed = true;
	k->quiet_since = now();
	if (!stays && (k->options.Options & MQGMO_BROWSE_FIRST)) {
		k->options.Options ^= MQGMO_BROWSE_FIRST | MQGMO_BROWSE_NEXT;
	}
	invoke(c, &k->callback, &context, md, gmo, copy.failed ? (void *)data.data : copy.data);
}

// serve reports whether it has called the consumer.
static bool serve(connection *c, object *o) {
	consumer *k = o->consumer;
	if (!k->callback.started) {
		k->quiet_since = now();
	}
	if (start_one(c, &k->callback, o->handle)) {
		return true;
	}
	MQMD md = k->descriptor;
	MQGMO gmo = k->options;
	MQLONG longest = k->callback.description.MaxMsgLength;
	span data = {0};
	outcome result = get(c, o, &md, &gmo, longest < 0 ? INT32_MAX : (size_t)longest, 0, &data);
	bool was_inhibited = k->inhibited;
	k->inhibited = result == MQRC_GET_INHIBITED;
	if ((was_inhibited && k->inhibited) || (result == MQRC_NO_MSG_AVAILABLE && now() < patience_ends(k))) {
		return false;
	}
	if (!is_failure(result)) {
		give(c, o, result, &md, &gmo, data);
	} else if (result == MQRC_CONNECTION_BROKEN || result == MQRC_RECONNECT_FAILED || result == MQRC_Q_MGR_QUIESCING) {
		end_with(c, result);
	} else {
		k->callback.suspended = result != MQRC_NO_MSG_AVAILABLE && !k->inhibited;
		k->has_consumed = false;
		k->quiet_since = now();
		notify(c, &k->callback, o->handle, MQCBCT_EVENT_CALL, result);
	}
	return true;
}

// watch asks for a message for a consumer, only to learn when there is one. It returns when to look again anyway.
static int64_t watch(connection *c, const object *o) {
	consumer *k = o->consumer;
	SCOPED_MATCH match m = {0};
	if (k->of_kernel || k->inhibited || (k->options.Options & BROWSES) ||
		match_make(&m, c, o, &k->descriptor, &k->options, &o->getting) != 0) {
		return now() + POLL_INTERVAL;
	}
	// A kernel queue could take the message back only at its tail. It refuses to give one for a unit of work.
	k->watch = write_receive(c, o, widest(&m), true, true);
	return patience_ends(k);
}

static void note_kernel_queue(const connection *c, frame *f) {
	bool is_refusal = f->kind == DONE && read_number(&f->fields) == MQRC_OPTION_NOT_VALID_FOR_TYPE;
	EACH(object, o, &c->objects) {
		if (is_refusal && o->consumer != NULL && o->consumer->watch == f->request) {
			o->consumer->of_kernel = true;
		}
	}
}

// await_work returns when a consumer may have something, or another thread wants the connection.
static void await_work(connection *c) {
	uint64_t first_stream = c->link.last_request + 1;
	int64_t deadline = NEVER;
	EACH(object, o, &c->objects) {
		int64_t due = is_active(o) ? watch(c, o) : NEVER;
		deadline = due < deadline ? due : deadline;
	}
	uint64_t last_stream = c->link.last_request;
	frame f;
	outcome result;
	do {
		result = next_frame(c, deadline, c->alarm, &f);
	} while (result == 0 && f.request < first_stream);
	if (result == 0) {
		note_kernel_queue(c, &f);
	}
	for (uint64_t stream = first_stream; stream <= last_stream && c->link.socket >= 0; stream++) {
		release(c, stream);
	}
	if (result == MQRC_CONNECTION_BROKEN && !again(c, &result)) {
		end_with(c, result);
	}
}

// next_active returns the first from a slot on, and moves that past it.
static object *next_active(const connection *c, size_t *at) {
	while (*at < c->objects.count) {
		object *o = c->objects.slots[(*at)++].item;
		if (o != NULL && is_active(o)) {
			return o;
		}
	}
	return NULL;
}

outcome dispatch(connection *c, bool until_idle) {
	size_t at = 0;
	bool has_called = false;
	for (;;) {
		connection_take_turn(c, true, !until_idle);
		if (!c->started || c->closed) {
			return until_idle && c->link.socket < 0 && !c->closed ? MQRC_CONNECTION_BROKEN : 0;
		}
		if (c->suspended) {
			return WARNING(MQRC_CONNECTION_SUSPENDED);
		}
		if (start_one(c, &c->events, MQHO_NONE)) {
			continue;
		}
		object *o;
		bool called = false;
		while (!called && (o = next_active(c, &at)) != NULL) {
			called = serve(c, o);
		}
		has_called |= called;
		if (called) {
			continue;
		}
		at = 0;
		if (until_idle && next_active(c, &(size_t){0}) == NULL) {
			return MQRC_NO_CALLBACKS_ACTIVE;
		}
		if (!has_called) {
			await_work(c);
		}
		has_called = false;
	}
}
