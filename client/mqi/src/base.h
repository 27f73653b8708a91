// What every file of the library shares: runs of bytes, and how a failure travels.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#include <cmqc.h>
#include <cmqxc.h>

// An outcome is 0, a reason code that is a failure, or WARNING of one.
typedef MQLONG outcome;

enum { WARNING_BIT = 1 << 20 };
#define WARNING(reason) ((reason) | WARNING_BIT)

// TRY returns from its function unless the outcome is 0.
#define TRY(call)                \
	do {                         \
		outcome tried_ = (call); \
		if (tried_ != 0) {       \
			return tried_;       \
		}                        \
	} while (0)

#define COUNT(array) (sizeof(array) / sizeof((array)[0]))

static inline bool is_failure(outcome o) { return o != 0 && (o & WARNING_BIT) == 0; }
static inline MQLONG reason_of(outcome o) { return o & ~WARNING_BIT; }
static inline MQLONG completion_of(outcome o) { return o == 0 ? MQCC_OK : is_failure(o) ? MQCC_FAILED : MQCC_WARNING; }
static inline size_t least(size_t a, size_t b) { return a < b ? a : b; }

// several reports whether more than one bit is set, as when options contradict each other.
static inline bool several(MQLONG bits) { return __builtin_popcount((unsigned)bits) > 1; }

// explain returns the outcome. A reason code has no room for a cause, so BARGE_EXPLAIN has that written to stderr.
outcome explain(outcome o, const char *format, ...) __attribute__((format(printf, 2, 3)));

// now returns the milliseconds of a clock that is never set.
int64_t now(void);
#define NEVER INT64_MAX

// A span is bytes that something else owns.
typedef struct {
	const uint8_t *data;
	size_t length;
} span;

// SPAN gives the two arguments of "%.*s".
#define SPAN(s) (int)(s).length, (s).length > 0 ? (const char *)(s).data : ""

static inline span span_of(const void *data, size_t length) { return (span){data, length}; }
static inline span text(const char *s) { return s == NULL ? (span){0} : span_of(s, strlen(s)); }

span first(span s, size_t n);
span after(span s, size_t n);
bool equal(span a, span b);
bool is(span s, const char *word);
bool is_in_any_case(span s, const char *word);
bool begins(span s, const char *prefix);
bool contains(span s, const char *part);
bool is_zero(span s);
bool is_utf8(span s);
span trim(span s);
span trim_zeros(span s);

// cut returns what is before the first separator, or all if there is none, and leaves in s what is after it.
span cut(span *s, char separator);

// name_in reads one of the MQI's character fields, which ends at a NUL and is padded with blanks.
span name_in(const MQCHAR *field, size_t size);
#define NAME_IN(field) name_in(field, sizeof(field))
#define BYTES_IN(field) span_of(field, sizeof(field))

// fill writes as much of a value as fits in a field, and pads the rest.
void fill(void *field, size_t size, span value, char padding);
#define SET_NAME(field, value) fill(field, sizeof(field), value, ' ')
#define SET_BYTES(field, value) fill(field, sizeof(field), value, 0)

// A buffer owns bytes, and grows. Once it has run out of memory it takes no more, so it is checked only at the end.
typedef struct {
	uint8_t *data;
	size_t length;
	size_t capacity;
	bool failed;
} buffer;

// A SCOPED buffer is freed when its block ends.
#define SCOPED __attribute__((cleanup(buffer_free)))

void buffer_free(buffer *b);

// buffer_clear empties b for another use, and gives back memory that only a rare message needs.
void buffer_clear(buffer *b);

// buffer_room returns where n more bytes can be written, or NULL.
uint8_t *buffer_room(buffer *b, size_t n);

void append(buffer *b, span s);
void append_byte(buffer *b, uint8_t byte);
void append_hex(buffer *b, span s);
void append_utf8(buffer *b, uint32_t code_point);
void append_format(buffer *b, const char *format, ...) __attribute__((format(printf, 2, 3)));

// append_unhexed reports whether s was pairs of hex digits.
bool append_unhexed(buffer *b, span s);

// string_of returns b's text with a NUL after it. That is empty if b has failed.
const char *string_of(buffer *b);

static inline span content(const buffer *b) { return span_of(b->data, b->length); }
static inline outcome buffer_outcome(const buffer *b) { return b->failed ? MQRC_STORAGE_NOT_AVAILABLE : 0; }

// parse_integer reports whether all of s is a number that fits.
bool parse_integer(span s, int radix, int64_t *value);
