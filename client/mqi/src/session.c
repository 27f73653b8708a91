// Requests and their answers, the unit of work, and how both go on when a link breaks.
#include <poll.h>

#include "callback.h"
#include "object.h"

enum { RECONNECT_TIME = 30 * 60 * 1000, LONGEST_PAUSE = 1000, SECRET_SIZE = 16, MAX_ITEM = 1 << 20 };

uint64_t begin_request(connection *c, frame_kind kind, size_t *start) {
	*start = begin_frame(&c->link.out, kind);
	write_number(&c->link.out, ++c->link.last_request);
	return c->link.last_request;
}

uint64_t write_close(connection *c, uint64_t stream, disposal how) {
	buffer *out = &c->link.out;
	size_t start;
	uint64_t request = begin_request(c, CLOSE, &start);
	write_number(out, stream);
	write_number(out, 0); // Seen
	write_number(out, how);
	end_frame(out, start);
	return request;
}

outcome next_frame(connection *c, int64_t deadline, int alarm, frame *f) {
	for (;;) {
		TRY(link_read(&c->link, deadline, alarm, f));
		if (f->kind != DONE) {
			return 0;
		}
		if (f->request == 0) {
			read_outcome(&f->fields);
			return link_break(&c->link);
		}
		if (!object_ends(c, f)) {
			return 0;
		}
	}
}

outcome await_answer(connection *c, uint64_t request, int64_t deadline, frame *f) {
	do {
		TRY(next_frame(c, deadline, -1, f));
	} while (f->request != request);
	if (f->kind != DONE) {
		return 0;
	}
	reader ahead = f->fields;
	return read_number(&ahead) == (uint64_t)c->foreseen ? c->foreseen : read_outcome(&f->fields);
}

outcome await_kind(connection *c, uint64_t request, frame_kind kind, frame *f) {
	TRY(await_answer(c, request, NEVER, f));
	return f->kind == kind ? 0 : explain(link_break(&c->link), "the manager sent a frame of kind %d", f->kind);
}

static outcome try_command(connection *c, span json, buffer *item) {
	size_t start;
	uint64_t request = begin_request(c, COMMAND, &start);
	write_bytes(&c->link.out, json);
	end_frame(&c->link.out, start);
	for (;;) {
		frame f;
		TRY(await_answer(c, request, NEVER, &f));
		if (f.kind == DONE) {
			return buffer_outcome(item);
		}
		buffer_clear(item);
		append(item, first(read_bytes(&f.fields), MAX_ITEM));
	}
}

outcome command(connection *c, span request, buffer *item) {
	outcome o;
	do {
		o = try_command(c, request, item);
	} while (again(c, &o));
	return o;
}

outcome needs(const connection *c, uint64_t feature, const char *what) {
	if (c->link.features & feature) {
		return 0;
	}
	return explain(MQRC_FUNCTION_NOT_SUPPORTED, "the manager is too old for %s: upgrade it", what);
}

static fate fate_in(span encoded, uint64_t number) {
	reader history = {.rest = encoded};
	for (uint64_t runs = read_number(&history); runs > 0 && history.rest.length > 0; runs--) {
		uint64_t lowest = read_number(&history);
		uint64_t highest = read_number(&history);
		if (lowest <= number && number <= highest) {
			return TOOK_EFFECT;
		}
	}
	return number <= read_number(&history) ? UNKNOWN : NOT_DONE;
}

void write_forget(connection *c, span ticket) {
	size_t start = begin_frame(&c->link.out, FORGET);
	append(&c->link.out, first(ticket, SECRET_SIZE));
	end_frame(&c->link.out, start);
}

// The old ticket is forgotten last, so that the next attempt can recall it if this one breaks too.
static outcome take_over(connection *c, span ticket, uint64_t number) {
	TRY(link_dial(&c->link, &c->target));
	size_t start;
	uint64_t request = begin_request(c, RECALL, &start);
	write_bytes(&c->link.out, ticket);
	end_frame(&c->link.out, start);
	frame f;
	TRY(await_kind(c, request, RECALLED, &f));
	c->fate = fate_in(read_bytes(&f.fields), number);
	c->manager_restarted = read_number(&f.fields) != 0;
	TRY(objects_reopen(c));
	write_forget(c, ticket);
	return 0;
}

static bool may_pass(outcome o) {
	return o == MQRC_CONNECTION_BROKEN || o == MQRC_Q_MGR_NOT_AVAILABLE || o == MQRC_HOST_NOT_AVAILABLE ||
		   o == MQRC_Q_MGR_QUIESCING || o == MQRC_MAX_CONNS_LIMIT_REACHED || o == MQRC_CHANNEL_NOT_AVAILABLE;
}

static outcome persevere(connection *c, span ticket, uint64_t number) {
	int64_t deadline = now() + RECONNECT_TIME;
	for (size_t pause = 2;; pause = least(2 * pause, LONGEST_PAUSE)) {
		outcome o = take_over(c, ticket, number);
		if (!may_pass(o) || now() >= deadline || connection_is_given_up(c)) {
			return o;
		}
		poll(NULL, 0, (int)pause);
	}
}

outcome reconnect(connection *c) {
	if (!c->target.reconnects || c->closed) {
		return MQRC_CONNECTION_BROKEN;
	}
	c->unit.lost |= c->unit.id != 0;
	c->unit.id = 0;
	SCOPED buffer ticket = c->link.ticket;
	c->link.ticket = (buffer){0};
	buffer_clear(&c->target.manager); // only the same manager knows the ticket
	append(&c->target.manager, content(&c->link.manager));
	c->reconnecting = true;
	callback_event(c, WARNING(MQRC_RECONNECTING));
	c->target.reconnects = persevere(c, content(&ticket), c->link.last_number) == 0;
	if (!c->target.reconnects) {
		link_break(&c->link);
	}
	callback_event(c, c->target.reconnects ? WARNING(MQRC_RECONNECTED) : MQRC_RECONNECT_FAILED);
	c->reconnecting = false;
	return c->target.reconnects ? 0 : MQRC_RECONNECT_FAILED;
}

bool again(connection *c, outcome *o) {
	if (*o != MQRC_CONNECTION_BROKEN) {
		return false;
	}
	*o = reconnect(c);
	return *o == 0;
}

uint64_t unit_join(connection *c) {
	if (c->unit.id == 0) {
		c->unit = (unit){.id = ++c->link.last_request, .lost = c->unit.lost};
	}
	return c->unit.id;
}

static outcome end_unit(connection *c, bool commit) {
	size_t start;
	uint64_t request = begin_request(c, END, &start);
	write_number(&c->link.out, c->unit.id);
	write_number(&c->link.out, commit);
	write_number(&c->link.out, commit ? ++c->link.last_number : 0);
	end_frame(&c->link.out, start);
	c->unit = (unit){0};
	frame f;
	return await_kind(c, request, DONE, &f);
}

static outcome check_link(const connection *c) {
	return c->link.socket < 0 && !c->target.reconnects ? MQRC_CONNECTION_BROKEN : 0;
}

outcome unit_commit(connection *c) {
	unit ending = c->unit;
	if (ending.lost) {
		TRY(unit_back_out(c));
		return MQRC_BACKED_OUT;
	}
	if (ending.id == 0) {
		return check_link(c);
	}
	outcome o = end_unit(c, true);
	if (!again(c, &o) || c->fate == TOOK_EFFECT) {
		return o;
	}
	// A manager that has restarted keeps no record of non-persistent messages.
	return c->fate == UNKNOWN || (c->manager_restarted && !ending.persistent) ? MQRC_CALL_INTERRUPTED : MQRC_BACKED_OUT;
}

outcome unit_back_out(connection *c) {
	c->unit.lost = false;
	outcome o = c->unit.id == 0 ? check_link(c) : end_unit(c, false);
	again(c, &o); // the end of a link backs it out as well
	return o;
}
