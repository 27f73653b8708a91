#include "base.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <time.h>

outcome explain(outcome o, const char *format, ...) {
	if (text(secure_getenv("BARGE_EXPLAIN")).length == 0) {
		return o;
	}
	char cause[1024];
	va_list arguments;
	va_start(arguments, format);
	(void)vsnprintf(cause, sizeof(cause), format, arguments);
	va_end(arguments);
	for (char *c = cause; *c != 0; c++) {
		if ((uint8_t)*c < ' ' || *c == 0x7f) {
			*c = '?';
		}
	}
	(void)fprintf(stderr, "barge: reason %d: %s\n", reason_of(o), cause);
	return o;
}

int64_t now(void) {
	struct timespec t;
	clock_gettime(CLOCK_MONOTONIC, &t);
	return t.tv_sec * 1000 + t.tv_nsec / 1000000;
}

span first(span s, size_t n) { return span_of(s.data, least(n, s.length)); }
span after(span s, size_t n) { return n >= s.length ? (span){0} : span_of(s.data + n, s.length - n); }
bool equal(span a, span b) { return a.length == b.length && (a.length == 0 || memcmp(a.data, b.data, a.length) == 0); }
bool is(span s, const char *word) { return equal(s, text(word)); }
bool begins(span s, const char *prefix) { return is(first(s, strlen(prefix)), prefix); }
bool contains(span s, const char *part) { return s.length > 0 && memmem(s.data, s.length, part, strlen(part)) != NULL; }
bool is_zero(span s) { return trim_zeros(s).length == 0; }

// The program's locale must have no say, so these do without <ctype.h>.
static uint8_t lower(uint8_t c) { return c >= 'A' && c <= 'Z' ? c | 0x20 : c; }
static bool is_space(uint8_t c) { return c == ' ' || c == '\t' || c == '\r' || c == '\n'; }

bool is_in_any_case(span s, const char *word) {
	if (s.length != strlen(word)) {
		return false;
	}
	for (size_t i = 0; i < s.length; i++) {
		if (lower(s.data[i]) != lower((uint8_t)word[i])) {
			return false;
		}
	}
	return true;
}

bool is_utf8(span s) {
	static const uint32_t lowest[] = {0, 0x80, 0x800, 0x10000};
	for (size_t i = 0; i < s.length;) {
		uint8_t lead = s.data[i++];
		if (lead < 0x80) {
			continue;
		}
		size_t more = lead >= 0xf0 ? 3 : lead >= 0xe0 ? 2 : 1;
		if (lead < 0xc0 || lead > 0xf4 || more > s.length - i) {
			return false;
		}
		uint32_t point = lead & (0x3fU >> more);
		for (size_t end = i + more; i < end; i++) {
			if ((s.data[i] & 0xc0) != 0x80) {
				return false;
			}
			point = point << 6 | (s.data[i] & 0x3fU);
		}
		if (point < lowest[more] || point > 0x10ffff || (point >= 0xd800 && point < 0xe000)) {
			return false;
		}
	}
	return true;
}

span trim(span s) {
	while (s.length > 0 && is_space(s.data[s.length - 1])) {
		s.length--;
	}
	while (s.length > 0 && is_space(s.data[0])) {
		s = after(s, 1);
	}
	return s;
}

span trim_zeros(span s) {
	while (s.length > 0 && s.data[s.length - 1] == 0) {
		s.length--;
	}
	return s;
}

span cut(span *s, char separator) {
	size_t length = 0;
	while (length < s->length && s->data[length] != (uint8_t)separator) {
		length++;
	}
	span before = first(*s, length);
	*s = after(*s, length + 1);
	return before;
}

span name_in(const MQCHAR *field, size_t size) {
	span name = span_of(field, strnlen(field, size));
	while (name.length > 0 && name.data[name.length - 1] == ' ') {
		name.length--;
	}
	return name;
}

void fill(void *field, size_t size, span value, char padding) {
	size_t length = least(size, value.length);
	if (length > 0) {
		memmove(field, value.data, length);
	}
	if (length < size) {
		memset((uint8_t *)field + length, padding, size - length);
	}
}

void buffer_free(buffer *b) {
	free(b->data);
	*b = (buffer){0};
}

void buffer_clear(buffer *b) {
	enum { KEPT = 1 << 20 };
	if (b->capacity > KEPT) {
		buffer_free(b);
	}
	b->length = 0;
	b->failed = false;
}

uint8_t *buffer_room(buffer *b, size_t n) {
	if (!b->failed && (b->data == NULL || n > b->capacity - b->length)) {
		size_t capacity = b->length + b->length / 2 + n + 64;
		uint8_t *grown = realloc(b->data, capacity);
		b->failed = grown == NULL;
		if (grown != NULL) {
			b->data = grown;
			b->capacity = capacity;
		}
	}
	return b->failed ? NULL : b->data + b->length;
}

void append(buffer *b, span s) {
	uint8_t *room = s.length > 0 ? buffer_room(b, s.length) : NULL;
	if (room != NULL) {
		memcpy(room, s.data, s.length);
		b->length += s.length;
	}
}

void append_byte(buffer *b, uint8_t byte) {
	uint8_t *room = buffer_room(b, 1);
	if (room != NULL) {
		*room = byte;
		b->length++;
	}
}

void append_hex(buffer *b, span s) {
	static const uint8_t digits[] = "0123456789abcdef";
	for (size_t i = 0; i < s.length; i++) {
		append_byte(b, digits[s.data[i] >> 4]);
		append_byte(b, digits[s.data[i] & 0xf]);
	}
}

static int hex_digit(uint8_t c) {
	if (c >= '0' && c <= '9') {
		return c - '0';
	}
	return lower(c) >= 'a' && lower(c) <= 'f' ? lower(c) - 'a' + 10 : -1;
}

bool append_unhexed(buffer *b, span s) {
	for (; s.length >= 2; s = after(s, 2)) {
		int high = hex_digit(s.data[0]);
		int low = hex_digit(s.data[1]);
		if (high < 0 || low < 0) {
			return false;
		}
		append_byte(b, (uint8_t)(high << 4 | low));
	}
	return s.length == 0;
}

void append_utf8(buffer *b, uint32_t code_point) {
	static const uint8_t leads[] = {0, 0xc0, 0xe0, 0xf0};
	int more = code_point >= 0x10000 ? 3 : code_point >= 0x800 ? 2 : code_point >= 0x80 ? 1 : 0;
	append_byte(b, (uint8_t)(leads[more] | code_point >> 6 * more));
	while (more-- > 0) {
		append_byte(b, (uint8_t)(0x80 | (code_point >> 6 * more & 0x3f)));
	}
}

void append_format(buffer *b, const char *format, ...) {
	char *written = NULL;
	va_list arguments;
	va_start(arguments, format);
	int length = vasprintf(&written, format, arguments);
	va_end(arguments);
	if (length < 0) {
		b->failed = true;
		return;
	}
	append(b, span_of(written, (size_t)length));
	free(written);
}

const char *string_of(buffer *b) {
	uint8_t *end = buffer_room(b, 1);
	if (end == NULL) {
		return "";
	}
	*end = 0;
	return (const char *)b->data;
}

bool parse_integer(span s, int radix, int64_t *value) {
	char digits[32];
	if (s.length == 0 || s.length >= sizeof(digits) || is_space(s.data[0])) {
		return false;
	}
	SET_BYTES(digits, s);
	char *end = NULL;
	errno = 0;
	*value = strtoll(digits, &end, radix);
	return errno == 0 && end == digits + s.length;
}
