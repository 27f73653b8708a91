#include "json.h"

enum { MAX_DEPTH = 64 };

static bool take(span *s, const char *word) {
	*s = trim(*s);
	bool found = begins(*s, word);
	if (found) {
		*s = after(*s, strlen(word));
	}
	return found;
}

static size_t string_length(span s) {
	for (size_t i = 1; i < s.length; i += s.data[i] == '\\' ? 2 : 1) {
		if (s.data[i] == '"') {
			return i + 1;
		}
	}
	return 0;
}

static size_t word_length(span s) {
	size_t length = 0;
	while (length < s.length && s.data[length] > ' ' && strchr(",:[]{}\"", s.data[length]) == NULL) {
		length++;
	}
	return length;
}

static span take_value(span *s, int depth);

static bool take_items(span *s, const char *end, int depth) {
	if (take(s, end)) {
		return true;
	}
	do {
		if (*end == '}' && !(begins(take_value(s, depth), "\"") && take(s, ":"))) {
			return false;
		}
		if (take_value(s, depth).length == 0) {
			return false;
		}
	} while (take(s, ","));
	return take(s, end);
}

static span take_value(span *s, int depth) {
	span start = trim(*s);
	bool is_object = take(s, "{");
	if (is_object || take(s, "[")) {
		bool whole = depth < MAX_DEPTH && take_items(s, is_object ? "}" : "]", depth + 1);
		return first(start, whole ? start.length - s->length : 0);
	}
	size_t length = begins(start, "\"") ? string_length(start) : word_length(start);
	*s = after(start, length);
	return first(start, length);
}

span json_parse(span document) {
	take(&document, "\xef\xbb\xbf"); // a byte-order mark
	span value = take_value(&document, 0);
	return trim(document).length == 0 ? value : (span){0};
}

span json_member(span object, const char *name) {
	for (bool more = take(&object, "{"); more; more = take(&object, ",")) {
		span key = take_value(&object, 0);
		take(&object, ":");
		span value = take_value(&object, 0);
		if (key.length >= 2 && is(first(after(key, 1), key.length - 2), name)) {
			return value;
		}
	}
	return (span){0};
}

span json_next(span *array) { return take(array, "[") || take(array, ",") ? take_value(array, 0) : (span){0}; }

static uint32_t take_code_unit(span *s) {
	int64_t unit = 0;
	bool valid = parse_integer(first(*s, 4), 16, &unit) && unit >= 0;
	*s = after(*s, 4);
	return valid ? (uint32_t)unit : 0xfffd;
}

static uint32_t take_escaped(span *s) {
	static const char letters[] = "bfnrt";
	uint8_t letter = s->length > 0 ? s->data[0] : '\\';
	*s = after(*s, 1);
	if (letter != 'u') {
		const char *known = memchr(letters, letter, sizeof(letters) - 1);
		return known != NULL ? (uint8_t) "\b\f\n\r\t"[known - letters] : letter;
	}
	uint32_t unit = take_code_unit(s);
	if (unit >= 0xd800 && unit < 0xdc00 && begins(*s, "\\u")) {
		*s = after(*s, 2);
		return 0x10000 + ((unit & 0x3ff) << 10 | (take_code_unit(s) & 0x3ff));
	}
	return unit;
}

void json_text(buffer *b, span string) {
	if (!begins(string, "\"") || string.length < 2) {
		return;
	}
	for (span s = first(after(string, 1), string.length - 2); s.length > 0;) {
		uint8_t c = s.data[0];
		s = after(s, 1);
		if (c == '\\') {
			append_utf8(b, take_escaped(&s));
		} else {
			append_byte(b, c);
		}
	}
}

void json_quote(buffer *b, span s) {
	append_byte(b, '"');
	for (size_t i = 0; i < s.length; i++) {
		if (s.data[i] < ' ' || s.data[i] == '"' || s.data[i] == '\\') {
			append_format(b, "\\u%04x", s.data[i]);
		} else {
			append_byte(b, s.data[i]);
		}
	}
	append_byte(b, '"');
}
