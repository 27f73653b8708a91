// Barge's protocol, as docs/protocol.md has it: fields, frames and messages.
#pragma once

#include "base.h"

#define MAGIC \
	"\x89"    \
	"BARGE\r\n"

enum {
	PROTOCOL_VERSION = 1,
	MAX_FRAME = (4 << 20) + (256 << 10),
	MAX_BODY = 100 << 20,
	LONG_BODY_AT = 256 << 10,
	CHUNK_SIZE = 64 << 10,
	MAX_PROPERTIES = 256,
	MAX_PROPERTY_BYTES = 32 << 10,
	ID_SIZE = 24,
};

typedef enum {
	HELLO = 1,
	WELCOME = 2,
	DONE = 3,
	PUT = 10,
	STORED = 11,
	RECEIVE = 12,
	DELIVERY = 13,
	SETTLE = 15,
	CLOSE = 16,
	END = 17,
	BROWSE = 19,
	COMMAND = 20,
	ITEM = 21,
	UPLOAD = 23,
	DOWNLOAD = 24,
	CHUNK = 25,
	OPEN_QUEUE = 26,
	HANDLE = 27,
	RECALL = 28,
	RECALLED = 29,
	FORGET = 30,
	HEARTBEAT = 46,
} frame_kind;

enum { ORDERLY_CLOSE = 1 << 1, HEADERS = 1 << 6, SELECTORS = 1 << 8, HEARTBEATS = 1 << 9, TOPICS = 1 << 13 };
enum { TO_DELIVER = 1, TO_FETCH = 2, TO_FETCH_ALONE = 4, TO_BROWSE = 8 };
enum { ON_ARRIVAL = 1, ON_DELIVERY = 2, ON_EXPIRY = 4, ON_EXCEPTION = 8 };
typedef enum { KEEP, DELETE_IF_EMPTY, PURGE_AND_DELETE } disposal;

void write_number(buffer *b, uint64_t n);
void write_bytes(buffer *b, span s);

// A frame or a nested value is begun, written, and then ended with what its beginning returned.
size_t begin_frame(buffer *b, frame_kind kind);
void end_frame(buffer *b, size_t start);
size_t begin_nested(buffer *b);
void end_nested(buffer *b, size_t start);

// A reader gives zero for a field that is absent, and for every field after one that is malformed.
typedef struct {
	span rest;
	bool failed;
} reader;

uint64_t read_number(reader *r);
span read_array(reader *r, size_t size);
span read_bytes(reader *r);

// Every value is kept as text. Its type says how to read that.
typedef enum {
	TEXT_VALUE,
	BOOL_VALUE,
	INT8_VALUE,
	INT16_VALUE,
	INT32_VALUE,
	INT64_VALUE,
	FLOAT32_VALUE,
	FLOAT64_VALUE,
	BYTES_VALUE,
	NULL_VALUE,
	VALUE_TYPES
} value_type;

typedef struct {
	span name;
	span value;
	value_type type;
} property;

// A header is what a producer says of a message. A field that is zero is not sent.
typedef struct {
	span content_type, format, own_id, group_id, app_name, identity, origin_data, accounting_token, topic;
	span stated_user, stated_time;
	uint32_t ccsid, encoding, kind, feedback, group_seq, last_in_group, app_type, retain;
	uint32_t report_options, may_be_segmented;
} header;

typedef struct {
	span body, correl_id, reply_to;
	uint8_t priority;
	uint8_t reports;
	const property *properties;
	size_t property_count;
	header header;
	uint64_t cargo;
	size_t long_body; // the length of a body that is cargo

	// The manager sets the rest.
	bool persistent;
	uint8_t id[ID_SIZE];
	int64_t put_time; // in microseconds since 1970
	span user, origin, destination, dead_channel;
	uint32_t dead_reason;
	int64_t dead_time;
} message;

void write_message(buffer *b, const message *m);

// is_indispensable reports whether m has something that matters, which a manager without HEADERS would drop.
bool is_indispensable(const message *m);

typedef struct {
	uint64_t tag;
	uint64_t backouts;
	uint64_t lifetime; // in nanoseconds, or 0 for no end
	bool delayed;
	bool from_kernel;
	int64_t type;
	message message;
	property properties[MAX_PROPERTIES];
} delivery;

// read_delivery takes a Delivery's fields after its request, and reports whether they are well formed.
bool read_delivery(span fields, delivery *d);

// A selection's zero fields match any message.
typedef struct {
	span id, correl_id, where;
} selection;

void write_selection(buffer *b, const selection *s);

// read_outcome takes a Done's fields after its request.
outcome read_outcome(reader *r);
