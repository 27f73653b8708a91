#include "rfh2.h"

#include "charset.h"
#include "value.h"

enum { FIXED_SIZE = MQRFH_STRUC_LENGTH_FIXED_2, MAX_NESTING = 32 };

static const char *const type_names[VALUE_TYPES] = {
	"string",
	"boolean",
	"i1",
	"i2",
	"i4",
	"i8",
	"r4",
	"r8",
	"bin.hex",
	"",
};

static const struct {
	char character;
	const char *name;
} entities[] = {{'<', "lt"}, {'>', "gt"}, {'&', "amp"}, {'"', "quot"}, {'\'', "apos"}};

static bool append_entity(buffer *b, span name) {
	for (size_t i = 0; i < COUNT(entities); i++) {
		if (is(name, entities[i].name)) {
			append_byte(b, (uint8_t)entities[i].character);
			return true;
		}
	}
	int64_t point = 0;
	bool is_hex = begins(name, "#x");
	if (!begins(name, "#") || !parse_integer(after(name, is_hex ? 2 : 1), is_hex ? 16 : 10, &point) || point < 0 ||
		point > 0x10ffff) {
		return false;
	}
	append_utf8(b, (uint32_t)point);
	return true;
}

static bool append_unescaped(buffer *b, span s) {
	while (contains(s, "&")) {
		append(b, cut(&s, '&'));
		if (!append_entity(b, cut(&s, ';'))) {
			return false;
		}
	}
	append(b, s);
	return true;
}

static value_type type_in(properties *list, span attributes) {
	value_type type = TEXT_VALUE;
	while (attributes.length > 0) {
		span name = trim(cut(&attributes, '='));
		attributes = trim(attributes);
		char quote = begins(attributes, "\"") ? '"' : '\'';
		cut(&attributes, quote);
		span value = cut(&attributes, quote);
		list->flattened |= name.length > 0 && !is(name, "dt") && !is(name, "xsi:nil") && !is(name, "xmlns:xsi") &&
						   !is(name, "content");
		if (is(name, "xsi:nil") && is(value, "true")) {
			return NULL_VALUE;
		}
		for (value_type t = TEXT_VALUE; is(name, "dt") && t < NULL_VALUE; t++) {
			type = is(value, type_names[t]) || (t == INT64_VALUE && is(value, "int")) ? t : type;
		}
	}
	return type;
}

// add_element has the value pass through memory, which checks it and gives it its usual text.
static outcome add_element(properties *list, span path, value_type type, span escaped) {
	SCOPED buffer written = {0};
	SCOPED buffer memory = {0};
	SCOPED buffer value = {0};
	if (!append_unescaped(&written, type == TEXT_VALUE ? escaped : trim(escaped)) ||
		value_from_text(&memory, type, content(&written)) != 0) {
		return explain(MQRC_RFH_FORMAT_ERROR, "the value of %.*s in the MQRFH2 is not of its type", SPAN(path));
	}
	TRY(buffer_outcome(&written) | value_to_text(&value, type, content(&memory)));
	return properties_add(list, (property){plain_name(path), content(&value), type});
}

static bool take_end_tag(span *xml, span name) {
	span rest = after(*xml, 2);
	bool found = begins(*xml, "</") && contains(rest, ">") && equal(trim(cut(&rest, '>')), name);
	*xml = rest;
	return found;
}

static outcome read_element(properties *list, span *xml, buffer *path, int depth) {
	if (!begins(*xml, "<") || !contains(*xml, ">") || depth == MAX_NESTING) {
		return MQRC_RFH_FORMAT_ERROR;
	}
	span tag = after(cut(xml, '>'), 1);
	bool is_empty = tag.length > 0 && tag.data[tag.length - 1] == '/';
	tag.length -= is_empty;
	span name = trim(cut(&tag, ' '));
	value_type type = type_in(list, tag);
	list->flattened |= depth > 1;
	size_t parent = path->length;
	append(path, text(depth > 0 ? "." : ""));
	append(path, name);
	span inner = *xml;
	span value = is_empty ? (span){0} : cut(&inner, '<');
	*xml = after(*xml, value.length);
	if (!is_empty && !begins(*xml, "</")) {
		do {
			TRY(read_element(list, xml, path, depth + 1));
			*xml = trim(*xml);
		} while (!begins(*xml, "</"));
	} else if (depth > 0) {
		TRY(add_element(list, content(path), type, value));
	}
	path->length = parent;
	return name.length > 0 && (is_empty || take_end_tag(xml, name)) ? buffer_outcome(path) : MQRC_RFH_FORMAT_ERROR;
}

static outcome read_folder(properties *list, span folder, form written_in) {
	SCOPED buffer utf8 = {0};
	SCOPED buffer path = {0};
	if (convert(&utf8, folder, written_in, NATIVE_FORM) != 0) {
		return MQRC_RFH_ERROR;
	}
	span all = content(&utf8);
	for (span xml = trim(cut(&all, 0)); xml.length > 0; xml = trim(xml)) {
		TRY(read_element(list, &xml, &path, 0));
	}
	return 0;
}

static MQLONG integer_at(span s, size_t at, MQLONG encoding) {
	uint32_t n = 0;
	fill(&n, sizeof(n), after(s, at), 0);
	return (MQLONG)(is_big_endian(encoding) == is_big_endian(MQENC_NATIVE) ? n : __builtin_bswap32(n));
}

#define FIELD(name) integer_at(*data, offsetof(MQRFH2, name), md->Encoding)

static outcome take_one(properties *list, MQMD *md, span *data) {
	size_t length = (uint32_t)FIELD(StrucLength);
	if (!begins(*data, MQRFH_STRUC_ID) || FIELD(Version) != MQRFH_VERSION_2 || length < FIXED_SIZE ||
		length > data->length) {
		return explain(MQRC_RFH_ERROR, "the format is MQHRF2, and the data does not begin with a whole MQRFH2");
	}
	for (span rest = after(first(*data, length), FIXED_SIZE); rest.length > 0;) {
		size_t size = (uint32_t)integer_at(rest, 0, md->Encoding);
		if (sizeof(MQLONG) + size > rest.length) {
			return explain(MQRC_RFH_ERROR, "a folder is longer than its MQRFH2");
		}
		rest = after(rest, sizeof(MQLONG));
		TRY(read_folder(list, first(rest, size), form_of(FIELD(NameValueCCSID), md->Encoding)));
		rest = after(rest, size);
	}
	MQLONG ccsid = FIELD(CodedCharSetId);
	md->CodedCharSetId = ccsid == MQCCSI_INHERIT ? md->CodedCharSetId : ccsid;
	md->Encoding = FIELD(Encoding);
	SET_BYTES(md->Format, after(*data, offsetof(MQRFH2, Format)));
	*data = after(*data, length);
	return 0;
}

outcome rfh2_take(properties *list, MQMD *md, span *data) {
	while (is(NAME_IN(md->Format), "MQHRF2")) {
		TRY(take_one(list, md, data));
	}
	return 0;
}

static bool is_xml_name(span name) {
	bool at_start = true;
	for (size_t i = 0; i < name.length; i++) {
		uint8_t c = name.data[i];
		bool is_letter = ((c | 0x20) >= 'a' && (c | 0x20) <= 'z') || c == '_' || c >= 0x80;
		if (!is_letter && (at_start || !((c >= '0' && c <= '9') || c == '-' || c == '.'))) {
			return false;
		}
		at_start = c == '.';
	}
	return !at_start;
}

static void append_escaped(buffer *b, span s) {
	for (size_t i = 0; i < s.length; i++) {
		uint8_t c = s.data[i];
		if (c == '<' || c == '>' || c == '&') {
			append(b, text(c == '<' ? "&lt;" : c == '>' ? "&gt;" : "&amp;"));
		} else if (c == 0) {
			append(b, text("&#0;"));
		} else {
			append_byte(b, c);
		}
	}
}

static void write_element(buffer *b, span name, const property *p) {
	append_format(b, "<%.*s", SPAN(name));
	if (p->type == NULL_VALUE) {
		append(b, text(" xsi:nil=\"true\""));
	} else if (p->type != TEXT_VALUE) {
		append_format(b, " dt=\"%s\"", type_names[p->type]);
	}
	append_byte(b, '>');
	if (p->type == BOOL_VALUE) {
		append_byte(b, is_in_any_case(p->value, "true") ? '1' : '0');
	} else {
		append_escaped(b, p->value);
	}
	append_format(b, "</%.*s>", SPAN(name));
}

// folder_of returns a name's folder, and leaves the rest in it.
static span folder_of(span *name) { return contains(*name, ".") ? cut(name, '.') : text("usr"); }

static void set_integer(buffer *b, size_t at, size_t value) {
	if (!b->failed) {
		memcpy(b->data + at, &(MQLONG){(MQLONG)value}, sizeof(MQLONG));
	}
}

// write_folder writes that of the first item, with all the items that are in it, and marks those as written.
static void write_folder(buffer *b, const property *items, size_t count, bool *written) {
	span folder = folder_of(&(span){items[0].name.data, items[0].name.length});
	append(b, span_of(&(MQLONG){0}, sizeof(MQLONG)));
	size_t start = b->length;
	append_format(b, "<%.*s>", SPAN(folder));
	for (size_t i = 0; i < count; i++) {
		span path = items[i].name;
		if (!written[i] && equal(folder_of(&path), folder)) {
			write_element(b, path, &items[i]);
			written[i] = true;
		}
	}
	append_format(b, "</%.*s>", SPAN(folder));
	append(b, first(text("   "), -(b->length - start) % sizeof(MQLONG)));
	set_integer(b, start - sizeof(MQLONG), b->length - start);
}

void rfh2_write(buffer *b, const property *items, size_t count, MQMD *md) {
	bool written[MAX_PROPERTIES] = {false};
	bool has_any = false;
	for (size_t i = 0; i < count; i++) {
		written[i] = !is_xml_name(items[i].name);
		has_any |= !written[i];
	}
	if (!has_any) {
		return;
	}
	MQRFH2 fixed = {MQRFH2_DEFAULT};
	fixed.Encoding = md->Encoding;
	fixed.CodedCharSetId = md->CodedCharSetId;
	SET_BYTES(fixed.Format, BYTES_IN(md->Format));
	size_t start = b->length;
	append(b, span_of(&fixed, FIXED_SIZE));
	for (size_t i = 0; i < count; i++) {
		if (!written[i]) {
			write_folder(b, items + i, count - i, written + i);
		}
	}
	set_integer(b, start + offsetof(MQRFH2, StrucLength), b->length - start);
	SET_NAME(md->Format, text(MQFMT_RF_HEADER_2));
	md->CodedCharSetId = UTF8_CCSID;
	md->Encoding = MQENC_NATIVE;
}
