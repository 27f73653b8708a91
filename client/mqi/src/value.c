#include "value.h"

#include <locale.h>
#include <math.h>
#include <stdio.h>

static const struct {
	MQLONG mq_type;
	size_t size; // 0 if it has none of its own
} types[VALUE_TYPES] = {
	[TEXT_VALUE] = {MQTYPE_STRING, 0},
	[BOOL_VALUE] = {MQTYPE_BOOLEAN, 4},
	[INT8_VALUE] = {MQTYPE_INT8, 1},
	[INT16_VALUE] = {MQTYPE_INT16, 2},
	[INT32_VALUE] = {MQTYPE_INT32, 4},
	[INT64_VALUE] = {MQTYPE_INT64, 8},
	[FLOAT32_VALUE] = {MQTYPE_FLOAT32, 4},
	[FLOAT64_VALUE] = {MQTYPE_FLOAT64, 8},
	[BYTES_VALUE] = {MQTYPE_BYTE_STRING, 0},
	[NULL_VALUE] = {MQTYPE_NULL, 0},
};

typedef union {
	int8_t int8;
	int16_t int16;
	int32_t int32;
	int64_t int64;
	float float32;
	double float64;
} number;

bool value_type_of(MQLONG mq_type, value_type *type) {
	for (value_type t = TEXT_VALUE; t < VALUE_TYPES; t++) {
		if (types[t].mq_type == mq_type) {
			*type = t;
			return true;
		}
	}
	return false;
}

MQLONG mq_type_of(value_type type) { return types[type].mq_type; }

static bool is_integer(value_type t) { return t >= INT8_VALUE && t <= INT64_VALUE; }
static bool is_float(value_type t) { return t == FLOAT32_VALUE || t == FLOAT64_VALUE; }

bool may_convert(value_type from, value_type to) {
	if (from == to || from == BYTES_VALUE || to == BYTES_VALUE || from == NULL_VALUE || to == NULL_VALUE) {
		return from == to;
	}
	bool widens = from < to && ((is_integer(from) && is_integer(to)) || (is_float(from) && is_float(to)));
	return from == TEXT_VALUE || to == TEXT_VALUE || widens;
}

// A program may have chosen a locale that writes a comma for the point.
static void restore_locale(const locale_t *own) { freelocale(uselocale(*own)); }
#define IN_PLAIN_LOCALE \
	__attribute__((cleanup(restore_locale))) locale_t own_ = uselocale(newlocale(LC_ALL_MASK, "C", (locale_t)0))

// append_float writes the fewest digits that read back the same.
static void append_float(buffer *b, double x, bool is_single) {
	IN_PLAIN_LOCALE;
	char digits[32] = "NaN";
	for (int precision = 1; precision <= 17 && !isnan(x); precision++) {
		(void)snprintf(digits, sizeof(digits), "%.*g", precision, x);
		if ((is_single ? (double)strtof(digits, NULL) : strtod(digits, NULL)) == x) {
			break;
		}
	}
	append(b, text(digits));
}

static int64_t integer_in(number n, value_type type) {
	return type == INT8_VALUE ? n.int8 : type == INT16_VALUE ? n.int16 : type == INT32_VALUE ? n.int32 : n.int64;
}

outcome value_to_text(buffer *b, value_type type, span memory) {
	number n = {0};
	if (type == TEXT_VALUE) {
		append(b, memory);
	} else if (type == BYTES_VALUE) {
		append_hex(b, memory);
	} else if (memory.length != types[type].size) {
		return MQRC_BUFFER_LENGTH_ERROR;
	} else {
		fill(&n, sizeof(n), memory, 0);
	}
	if (type == BOOL_VALUE) {
		append(b, text(n.int32 != 0 ? "true" : "false"));
	} else if (is_integer(type)) {
		append_format(b, "%lld", (long long)integer_in(n, type));
	} else if (is_float(type)) {
		append_float(b, type == FLOAT32_VALUE ? (double)n.float32 : n.float64, type == FLOAT32_VALUE);
	}
	return buffer_outcome(b);
}

static bool parse_float(span written, value_type type, number *n) {
	IN_PLAIN_LOCALE;
	SCOPED buffer digits = {0};
	append(&digits, written);
	const char *start = string_of(&digits);
	char *end = NULL;
	if (type == FLOAT32_VALUE) {
		n->float32 = strtof(start, &end);
	} else {
		n->float64 = strtod(start, &end);
	}
	return written.length > 0 && end == start + written.length;
}

static bool parse_sized(span written, value_type type, number *n) {
	int64_t wide = 0;
	bool valid = parse_integer(written, 10, &wide);
	*n = type == INT8_VALUE    ? (number){.int8 = (int8_t)wide}
		 : type == INT16_VALUE ? (number){.int16 = (int16_t)wide}
		 : type == INT32_VALUE ? (number){.int32 = (int32_t)wide}
							   : (number){.int64 = wide};
	return valid && integer_in(*n, type) == wide;
}

outcome value_from_text(buffer *b, value_type type, span written) {
	number n = {0};
	bool valid = true;
	if (type == TEXT_VALUE) {
		append(b, written);
	} else if (type == BYTES_VALUE) {
		valid = append_unhexed(b, written);
	} else if (type == BOOL_VALUE) {
		n.int32 = is_in_any_case(written, "true") || is(written, "1");
	} else if (is_integer(type)) {
		valid = parse_sized(written, type, &n);
	} else if (is_float(type)) {
		valid = parse_float(written, type, &n);
	}
	append(b, span_of(&n, types[type].size));
	return valid ? buffer_outcome(b) : MQRC_PROP_NUMBER_FORMAT_ERROR;
}
