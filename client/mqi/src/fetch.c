#include "fetch.h"

#include <poll.h>

enum { CHUNKS_AHEAD = 32, LONGEST_PAUSE = 100 };

span body_in_hand(const connection *c) {
	return c->delivery.message.long_body > 0 ? content(&c->long_body) : c->delivery.message.body;
}

static outcome download(connection *c) {
	const message *m = &c->delivery.message;
	buffer *out = &c->link.out;
	uint64_t request = ++c->link.last_request;
	buffer_clear(&c->long_body);
	for (size_t asked = 0; c->long_body.length < m->long_body;) {
		for (; asked < m->long_body && asked < c->long_body.length + CHUNKS_AHEAD * CHUNK_SIZE; asked += CHUNK_SIZE) {
			size_t start = begin_frame(out, DOWNLOAD);
			write_number(out, request);
			write_number(out, m->cargo);
			write_number(out, asked / CHUNK_SIZE);
			end_frame(out, start);
		}
		frame f;
		TRY(await_kind(c, request, CHUNK, &f));
		size_t expected = least(CHUNK_SIZE, m->long_body - c->long_body.length);
		span data = first(read_bytes(&f.fields), expected); // attachments may follow the body
		if (data.length < expected) {
			return explain(MQRC_RESOURCE_PROBLEM, "a part of the body is short");
		}
		append(&c->long_body, data);
		TRY(buffer_outcome(&c->long_body));
	}
	return 0;
}

// decode copies a Delivery's fields, since the link's memory is used again by the next frame.
static outcome decode(connection *c, span fields) {
	buffer_clear(&c->delivered);
	append(&c->delivered, fields);
	TRY(buffer_outcome(&c->delivered));
	if (!read_delivery(content(&c->delivered), &c->delivery)) {
		return explain(MQRC_UNEXPECTED_ERROR, "the manager sent a malformed message");
	}
	return 0;
}

static outcome check(const connection *c, const selection *s) {
	return s->where.length > 0 ? needs(c, SELECTORS, "selectors and groups") : 0;
}

uint64_t write_receive(connection *c, const object *o, const selection *s, bool waits, bool for_unit) {
	buffer *out = &c->link.out;
	size_t start;
	uint64_t stream = begin_request(c, RECEIVE, &start);
	write_bytes(out, content(&o->address));
	write_number(out, 1); // credit for a message
	write_number(out, 1); // and for a byte, which it may overdraw
	write_number(out, 1); // Limit
	write_number(out, !waits);
	write_selection(out, s);
	write_number(out, 0); // MaxBody
	write_number(out, for_unit);
	write_number(out, true); // NoAttachments, which would be lost
	end_frame(out, start);
	return stream;
}

void release(connection *c, uint64_t stream) {
	write_close(c, stream, KEEP);
	link_flush(&c->link);
}

static outcome await_delivery(connection *c, uint64_t stream, int64_t deadline) {
	frame f;
	TRY(await_answer(c, stream, deadline, &f));
	TRY(f.kind == DELIVERY ? decode(c, f.fields.rest) : MQRC_UNEXPECTED_ERROR);
	return download(c);
}

void leave(connection *c, object *o, uint64_t stream) {
	buffer_clear(&o->parked);
	append(&o->parked, c->delivery.from_kernel ? content(&c->delivered) : (span){0});
	if (o->parked.length > 0) {
		o->parked_stream = stream;
	} else {
		release(c, stream);
	}
}

outcome receive(connection *c, object *o, const selection *s, int64_t deadline, bool for_unit, uint64_t *stream) {
	TRY(check(c, s));
	if (o->parked_stream != 0 && !for_unit) {
		*stream = o->parked_stream;
		o->parked_stream = 0;
		return decode(c, content(&o->parked));
	}
	// A wait ends with a look that does not wait, since a short one can end before the manager has looked.
	for (;;) {
		bool waits = now() < deadline;
		*stream = write_receive(c, o, s, waits, for_unit);
		outcome result = await_delivery(c, *stream, waits ? deadline : NEVER);
		if (result != 0) {
			release(c, *stream);
		}
		if (result != MQRC_NO_MSG_AVAILABLE || !waits) {
			return result;
		}
	}
}

outcome settle(connection *c, uint64_t stream, bool in_unit) {
	buffer *out = &c->link.out;
	size_t start = begin_frame(out, SETTLE);
	write_number(out, stream);
	write_number(out, c->delivery.tag);
	write_number(out, false); // Backout
	write_number(out, in_unit ? unit_join(c) : 0);
	write_number(out, in_unit ? 0 : ++c->link.last_number);
	end_frame(out, start);
	uint64_t request = write_close(c, stream, KEEP);
	if (in_unit) {
		// These leave with the next request. Until then the stream holds the message, to the same effect.
		c->unit.persistent |= c->delivery.message.persistent;
		return 0;
	}
	frame f;
	return await_kind(c, request, DONE, &f);
}

void forget_page(cursor *at) {
	buffer_clear(&at->page);
	at->taken = 0;
}

void rewind_cursor(cursor *at) {
	forget_page(at);
	at->after = 0;
	at->after_type = 0;
	at->on_message = false;
	at->spent = false;
	at->group.seq = 0;
}

// read_page returns MQRC_NO_MSG_AVAILABLE if the page is the last. A page counts only when it is whole.
static outcome read_page(connection *c, const object *o, cursor *at) {
	buffer *out = &c->link.out;
	size_t start;
	uint64_t request = begin_request(c, BROWSE, &start);
	write_bytes(out, content(&o->address));
	write_number(out, at->after);
	write_number(out, (uint64_t)at->after_type);
	append(out, content(&at->selection));
	end_frame(out, start);
	forget_page(at);
	frame f;
	outcome result;
	while ((result = await_answer(c, request, NEVER, &f)) == 0 && f.kind == DELIVERY) {
		write_bytes(&at->page, f.fields.rest);
	}
	result = at->page.failed ? MQRC_STORAGE_NOT_AVAILABLE : result;
	if (result != 0 && result != MQRC_NO_MSG_AVAILABLE) {
		forget_page(at);
	}
	return result;
}

static span next_in_page(const cursor *at, size_t *end) {
	reader r = {.rest = after(content(&at->page), at->taken)};
	span fields = read_bytes(&r);
	*end = at->page.length - r.rest.length;
	return fields;
}

static void pass(const connection *c, cursor *at) {
	next_in_page(at, &at->taken);
	at->after = c->delivery.tag;
	at->after_type = c->delivery.type;
	at->spent = at->after == 0 && at->taken == at->page.length;
}

static outcome find_next(connection *c, const object *o, cursor *at) {
	for (;;) {
		if (at->taken == at->page.length) {
			outcome result = at->spent ? MQRC_NO_MSG_AVAILABLE : read_page(c, o, at);
			if (at->taken == at->page.length) {
				return result != 0 ? result : MQRC_NO_MSG_AVAILABLE;
			}
		}
		size_t end;
		TRY(decode(c, next_in_page(at, &end)));
		// One that is not due, or that has gone since the page was read, is passed over.
		outcome result = c->delivery.delayed ? MQRC_NO_MSG_AVAILABLE : download(c);
		if (result != MQRC_NO_MSG_AVAILABLE) {
			return result;
		}
		if (c->delivery.delayed) { // and so are the rest, which come before the cursor when they are due
			forget_page(at);
			return result;
		}
		pass(c, at);
	}
}

outcome peek(connection *c, object *o, const selection *s, int64_t deadline) {
	TRY(check(c, s));
	cursor *at = &o->cursor;
	SCOPED buffer encoded = {0};
	write_selection(&encoded, s);
	if (!equal(content(&encoded), content(&at->selection))) {
		forget_page(at);
		buffer_clear(&at->selection);
		append(&at->selection, content(&encoded));
	}
	TRY(buffer_outcome(&encoded) | buffer_outcome(&at->selection));
	// The manager has no browse that waits.
	for (size_t pause = 1;; pause = least(2 * pause, LONGEST_PAUSE)) {
		outcome result = find_next(c, o, at);
		int64_t left = deadline - now();
		if (result != MQRC_NO_MSG_AVAILABLE || left <= 0) {
			return result;
		}
		poll(NULL, 0, (int)least(pause, (size_t)left));
	}
}

void advance(const connection *c, object *o) {
	pass(c, &o->cursor);
	o->cursor.on_message = true;
	SET_BYTES(o->cursor.id, BYTES_IN(c->delivery.message.id));
}

outcome peek_under(connection *c, const object *o) {
	cursor aside = {0};
	write_selection(&aside.selection, &(selection){.id = BYTES_IN(o->cursor.id)});
	outcome result = aside.selection.failed ? MQRC_STORAGE_NOT_AVAILABLE : find_next(c, o, &aside);
	buffer_free(&aside.selection);
	buffer_free(&aside.page);
	return result;
}
