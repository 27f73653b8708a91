#include "charset.h"

#include <errno.h>
#include <iconv.h>

enum { UTF16_CCSID = 1200, UTF16_LITTLE_CCSID = 1202, BINARY_CCSID = 65535 };

// The names are those of content types, which iconv knows too.
static const struct {
	MQLONG ccsid;
	const char *name;
} charsets[] = {
	{1208, "utf-8"},
	{367, "us-ascii"},
	{1200, "utf-16be"},
	{1201, "utf-16be"},
	{13488, "utf-16be"},
	{17584, "utf-16be"},
	{1202, "utf-16le"},
	{1203, "utf-16le"},
	{1204, "utf-16"},
	{819, "iso-8859-1"},
	{912, "iso-8859-2"},
	{913, "iso-8859-3"},
	{914, "iso-8859-4"},
	{915, "iso-8859-5"},
	{1089, "iso-8859-6"},
	{813, "iso-8859-7"},
	{916, "iso-8859-8"},
	{920, "iso-8859-9"},
	{921, "iso-8859-13"},
	{923, "iso-8859-15"},
	{1250, "windows-1250"},
	{1251, "windows-1251"},
	{1252, "windows-1252"},
	{1253, "windows-1253"},
	{1254, "windows-1254"},
	{1255, "windows-1255"},
	{1256, "windows-1256"},
	{1257, "windows-1257"},
	{1258, "windows-1258"},
	{5346, "windows-1250"},
	{5347, "windows-1251"},
	{5348, "windows-1252"},
	{437, "ibm437"},
	{850, "ibm850"},
	{37, "ibm037"},
	{273, "ibm273"},
	{277, "ibm277"},
	{278, "ibm278"},
	{280, "ibm280"},
	{284, "ibm284"},
	{285, "ibm285"},
	{297, "ibm297"},
	{500, "ibm500"},
	{1047, "ibm1047"},
	{1140, "ibm1140"},
	{1141, "ibm1141"},
	{1146, "ibm1146"},
	{1147, "ibm1147"},
	{1148, "ibm1148"},
};

static span charset_in(span content_type) {
	cut(&content_type, ';');
	while (content_type.length > 0) {
		span parameter = cut(&content_type, ';');
		if (is_in_any_case(trim(cut(&parameter, '=')), "charset")) {
			span value = trim(parameter);
			value = after(value, begins(value, "\"") ? 1 : 0);
			return cut(&value, '"');
		}
	}
	return (span){0};
}

static bool is_text_type(span media_type) {
	static const char *const kinds[] = {"json", "xml", "yaml", "x-yaml", "sql", "toml", "javascript", "x-ndjson"};
	if (is_in_any_case(cut(&media_type, '/'), "text")) {
		return true;
	}
	span last = media_type;
	while (media_type.length > 0) {
		last = cut(&media_type, '+');
	}
	for (size_t i = 0; i < COUNT(kinds); i++) {
		if (is_in_any_case(last, kinds[i])) {
			return true;
		}
	}
	return false;
}

bool is_text(const header *h, span body) {
	span charset = charset_in(h->content_type);
	if (charset.length > 0) {
		return !is_in_any_case(charset, "binary");
	}
	if (h->content_type.length > 0) {
		span parts = h->content_type;
		return is_text_type(trim(cut(&parts, ';')));
	}
	return h->ccsid != 0 ? h->ccsid != BINARY_CCSID : is_utf8(body);
}

MQLONG ccsid_of(const header *h) {
	span named = charset_in(h->content_type);
	for (size_t i = 0; named.length > 0 && i < COUNT(charsets); i++) {
		if (is_in_any_case(named, charsets[i].name)) {
			return charsets[i].ccsid == UTF16_CCSID ? UTF16_CCSID + 1 : charsets[i].ccsid; // whatever the encoding
		}
	}
	return h->ccsid != 0 ? (MQLONG)h->ccsid : UTF8_CCSID;
}

form form_of(MQLONG ccsid, MQLONG encoding) {
	bool is_own = ccsid == MQCCSI_Q_MGR || ccsid == MQCCSI_APPL || ccsid == MQCCSI_INHERIT;
	return (form){is_own ? UTF8_CCSID : ccsid, encoding};
}

bool is_big_endian(MQLONG encoding) { return (encoding & MQENC_INTEGER_MASK) == MQENC_INTEGER_NORMAL; }

static const char *name_of(form f) {
	bool reversed = f.ccsid == UTF16_CCSID && (f.encoding & MQENC_INTEGER_MASK) == MQENC_INTEGER_REVERSED;
	for (size_t i = 0; i < COUNT(charsets); i++) {
		if (charsets[i].ccsid == (reversed ? UTF16_LITTLE_CCSID : f.ccsid)) {
			return charsets[i].name;
		}
	}
	return NULL;
}

outcome convert(buffer *converted, span original, form from, form to) {
	if (from.ccsid == to.ccsid && (from.ccsid != UTF16_CCSID || name_of(from) == name_of(to))) {
		append(converted, original);
		return buffer_outcome(converted);
	}
	const char *from_name = name_of(from);
	const char *to_name = name_of(to);
	if (from_name == NULL || to_name == NULL) {
		return from_name == NULL ? MQRC_SOURCE_CCSID_ERROR : MQRC_TARGET_CCSID_ERROR;
	}
	iconv_t converter = iconv_open(to_name, from_name);
	if ((intptr_t)converter == -1) {
		return explain(MQRC_NOT_CONVERTED, "iconv cannot convert %s to %s: install its modules", from_name, to_name);
	}
	size_t room = 3 * original.length + 2; // the most that any of these grows, and a byte-order mark
	char *in = (char *)original.data;
	char *out = (char *)buffer_room(converted, room);
	size_t left = room;
	bool whole = out != NULL && iconv(converter, &in, &original.length, &out, &left) != (size_t)-1 &&
				 iconv(converter, NULL, NULL, &out, &left) != (size_t)-1;
	iconv_close(converter);
	converted->length += whole ? room - left : 0;
	return whole ? 0 : explain(MQRC_NOT_CONVERTED, "the text is not %s, or has no form in %s", from_name, to_name);
}
