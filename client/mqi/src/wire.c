#include "wire.h"

enum { LENGTH_SIZE = 4, MAX_VARINT = 10, MAX_ATTACHMENTS = 256, SHA256_SIZE = 32 };

static size_t encode_number(uint8_t *to, uint64_t n) {
	size_t length = 0;
	for (; n >= 0x80; n >>= 7) {
		to[length++] = (uint8_t)(n | 0x80);
	}
	to[length] = (uint8_t)n;
	return length + 1;
}

void write_number(buffer *b, uint64_t n) {
	uint8_t *room = buffer_room(b, MAX_VARINT);
	if (room != NULL) {
		b->length += encode_number(room, n);
	}
}

void write_bytes(buffer *b, span s) {
	write_number(b, s.length);
	append(b, s);
}

size_t begin_frame(buffer *b, frame_kind kind) {
	size_t start = b->length;
	const uint8_t head[] = {0, 0, 0, 0, (uint8_t)kind};
	append(b, BYTES_IN(head));
	return start;
}

void end_frame(buffer *b, size_t start) {
	size_t length = b->length - start - LENGTH_SIZE;
	for (size_t i = 0; i < LENGTH_SIZE && !b->failed; i++) {
		b->data[start + i] = (uint8_t)(length >> 8 * (LENGTH_SIZE - 1 - i));
	}
}

size_t begin_nested(buffer *b) { return b->length; }

void end_nested(buffer *b, size_t start) {
	uint8_t prefix[MAX_VARINT];
	size_t length = b->length - start;
	size_t size = encode_number(prefix, length);
	if (buffer_room(b, size) != NULL) {
		memmove(b->data + start + size, b->data + start, length);
		memcpy(b->data + start, prefix, size);
		b->length += size;
	}
}

static void fail(reader *r) { *r = (reader){.failed = true}; }

uint64_t read_number(reader *r) {
	uint64_t n = 0;
	for (size_t i = 0; i < least(r->rest.length, MAX_VARINT); i++) {
		uint8_t byte = r->rest.data[i];
		n |= (uint64_t)(byte & 0x7f) << 7 * i;
		if (byte < 0x80) {
			r->rest = after(r->rest, i + 1);
			return n;
		}
	}
	if (r->rest.length > 0) {
		fail(r);
	}
	return 0;
}

static span take(reader *r, uint64_t size) {
	if (size > r->rest.length) {
		fail(r);
	}
	span taken = first(r->rest, size);
	r->rest = after(r->rest, size);
	return taken;
}

span read_array(reader *r, size_t size) { return take(r, r->rest.length == 0 ? 0 : size); }
span read_bytes(reader *r) { return take(r, read_number(r)); }

static size_t read_at_most(reader *r, size_t limit) {
	uint64_t n = read_number(r);
	if (n > limit) {
		fail(r);
		return 0;
	}
	return n;
}

enum { TYPES_TAG = 1, OWN_ID_TAG = 9, AMQP_ID_TAG = 40 };

typedef struct {
	uint8_t tag;
	size_t offset;
} tagged;

#define AT(tag, field) \
	{ tag, offsetof(header, field) }

static const tagged tagged_spans[] = {
	AT(2, content_type),
	AT(3, group_id),
	AT(4, format),
	AT(OWN_ID_TAG, own_id),
	AT(14, app_name),
	AT(18, identity),
	AT(20, origin_data),
	AT(22, accounting_token),
	AT(26, topic),
	AT(34, stated_user),
	AT(36, stated_time),
};

static const tagged tagged_numbers[] = {
	AT(5, group_seq),
	AT(6, ccsid),
	AT(7, last_in_group),
	AT(8, encoding),
	AT(10, kind),
	AT(12, feedback),
	AT(16, app_type),
	AT(28, retain),
	AT(32, report_options),
	AT(38, may_be_segmented),
};

static bool has_types(const message *m) {
	for (size_t i = 0; i < m->property_count; i++) {
		if (m->properties[i].type != TEXT_VALUE) {
			return true;
		}
	}
	return false;
}

bool is_indispensable(const message *m) {
	return has_types(m) || m->reports != 0 || m->header.own_id.length > 0 || m->header.group_id.length > 0;
}

static void write_header(buffer *b, const message *m) {
	const uint8_t *fields = (const uint8_t *)&m->header;
	size_t start = begin_nested(b);
	if (has_types(m)) {
		write_number(b, TYPES_TAG);
		write_number(b, m->property_count);
		for (size_t i = 0; i < m->property_count; i++) {
			append_byte(b, (uint8_t)m->properties[i].type);
		}
	}
	for (size_t i = 0; i < COUNT(tagged_spans); i++) {
		span value;
		memcpy(&value, fields + tagged_spans[i].offset, sizeof(value));
		if (value.length > 0) {
			write_number(b, tagged_spans[i].tag);
			write_bytes(b, value);
		}
	}
	for (size_t i = 0; i < COUNT(tagged_numbers); i++) {
		uint32_t value;
		memcpy(&value, fields + tagged_numbers[i].offset, sizeof(value));
		if (value != 0) {
			uint8_t encoded[MAX_VARINT];
			write_number(b, tagged_numbers[i].tag);
			write_bytes(b, span_of(encoded, encode_number(encoded, value)));
		}
	}
	end_nested(b, start);
}

static void write_unset(buffer *b, size_t size) {
	static const uint8_t zeros[64];
	append(b, span_of(zeros, size));
}

void write_message(buffer *b, const message *m) {
	size_t start = begin_nested(b);
	write_bytes(b, m->body);
	write_number(b, 1); // the System V type
	write_number(b, m->priority);
	write_bytes(b, m->correl_id);
	write_bytes(b, m->reply_to);
	write_number(b, m->property_count);
	for (size_t i = 0; i < m->property_count; i++) {
		write_bytes(b, m->properties[i].name);
		write_bytes(b, m->properties[i].value);
	}
	write_unset(b, 1 + ID_SIZE + 9); // from Persistent to Expiry, which are the manager's
	write_number(b, m->cargo);
	write_number(b, m->long_body);
	write_unset(b, 3); // Attachments, InvitesReply and DeadChannel
	write_header(b, m);
	write_unset(b, 1); // Due
	write_number(b, m->reports);
	end_nested(b, start);
}

static void set_field(header *h, uint64_t tag, span value) {
	uint8_t *fields = (uint8_t *)h;
	for (size_t i = 0; i < COUNT(tagged_spans); i++) {
		if (tagged_spans[i].tag == tag) {
			memcpy(fields + tagged_spans[i].offset, &value, sizeof(value));
		}
	}
	for (size_t i = 0; i < COUNT(tagged_numbers); i++) {
		if (tagged_numbers[i].tag == tag) {
			uint32_t number = (uint32_t)read_number(&(reader){.rest = value});
			memcpy(fields + tagged_numbers[i].offset, &number, sizeof(number));
		}
	}
}

// No hop checks a header, so one that is malformed is read as far as it goes.
static void read_header(span encoded, delivery *d) {
	for (reader r = {.rest = encoded}; r.rest.length > 0;) {
		uint64_t tag = read_number(&r);
		span value = read_bytes(&r);
		set_field(&d->message.header, tag == AMQP_ID_TAG ? OWN_ID_TAG : tag, value);
		for (size_t i = 0; tag == TYPES_TAG && i < least(value.length, d->message.property_count); i++) {
			d->properties[i].type = value.data[i] < VALUE_TYPES ? value.data[i] : TEXT_VALUE;
		}
	}
}

static void read_rare_fields(reader *r, delivery *d) {
	message *m = &d->message;
	m->dead_reason = (uint32_t)read_number(r);
	read_bytes(r); // DeadText
	m->dead_time = (int64_t)read_number(r);
	read_number(r); // Expiry
	m->cargo = read_number(r);
	m->long_body = read_at_most(r, MAX_BODY);
	for (size_t attachments = read_at_most(r, MAX_ATTACHMENTS); attachments > 0; attachments--) {
		read_bytes(r);
		read_number(r);
		read_array(r, SHA256_SIZE);
	}
	read_number(r); // InvitesReply
	m->dead_channel = read_bytes(r);
	read_header(read_bytes(r), d);
	read_number(r); // Due
	m->reports = (uint8_t)read_number(r);
}

static bool read_message(span encoded, delivery *d) {
	reader r = {.rest = encoded};
	message *m = &d->message;
	*m = (message){.properties = d->properties};
	m->body = read_bytes(&r);
	d->type = (int64_t)read_number(&r);
	m->priority = (uint8_t)read_number(&r);
	m->correl_id = read_bytes(&r);
	m->reply_to = read_bytes(&r);
	m->property_count = read_at_most(&r, MAX_PROPERTIES);
	for (size_t i = 0; i < m->property_count; i++) {
		d->properties[i].name = read_bytes(&r);
		d->properties[i].value = read_bytes(&r);
		d->properties[i].type = TEXT_VALUE;
	}
	m->persistent = read_number(&r) != 0;
	SET_BYTES(m->id, read_array(&r, ID_SIZE));
	m->put_time = (int64_t)read_number(&r);
	m->user = read_bytes(&r);
	m->origin = read_bytes(&r);
	m->destination = read_bytes(&r);
	read_number(&r); // Hops
	read_rare_fields(&r, d);
	return !r.failed;
}

bool read_delivery(span fields, delivery *d) {
	reader r = {.rest = fields};
	d->tag = read_number(&r);
	d->backouts = read_number(&r);
	span encoded = read_bytes(&r);
	d->from_kernel = read_number(&r) != 0;
	d->lifetime = read_number(&r);
	read_number(&r); // Redelivered
	d->delayed = read_number(&r) != 0;
	return read_message(encoded, d) && !r.failed;
}

void write_selection(buffer *b, const selection *s) {
	size_t start = begin_nested(b);
	write_number(b, 0); // any System V type
	write_bytes(b, s->id);
	write_bytes(b, s->correl_id);
	write_bytes(b, s->where);
	end_nested(b, start);
}

// Barge's reasons are IBM's, below 9000.
static MQLONG nearest_reason(uint64_t reason) {
	switch (reason) {
	case 9001: // the outcome is unknown
		return MQRC_CALL_INTERRUPTED;
	case 9002: // a definition is not valid
		return MQRC_ITEM_VALUE_ERROR;
	case 9003: // a message is not valid
		return MQRC_MD_ERROR;
	case 9008: // the queue has been redefined
		return MQRC_OBJECT_CHANGED;
	case 9010: // the manager has failed at something
	case 9011: // a kernel queue is absent
		return MQRC_RESOURCE_PROBLEM;
	case 9013: // the message has attachments
		return MQRC_FORMAT_NOT_SUPPORTED;
	case 9017: // the channel has been stopped
		return MQRC_CHANNEL_NOT_AVAILABLE;
	default:
		return reason < 9000 ? (MQLONG)reason : MQRC_UNEXPECTED_ERROR;
	}
}

outcome read_outcome(reader *r) {
	outcome o = nearest_reason(read_number(r));
	span cause = read_bytes(r);
	return o == 0 || o == MQRC_NO_MSG_AVAILABLE ? o : explain(o, "%.*s", SPAN(cause));
}
