// Everything that the library decodes, for libFuzzer or for mutate.c. The first byte chooses the decoder.
#include "charset.h"
#include "descriptor.h"
#include "json.h"
#include "link.h"
#include "rfh2.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void require(bool condition) {
	if (!condition) {
		abort();
	}
}

// What has been written as an MQRFH2 must read back as the same.
static void write_and_read(const properties *list) {
	SCOPED buffer written = {0};
	SCOPED_LIST properties again = {0};
	SCOPED buffer rewritten = {0};
	MQMD md = {MQMD_DEFAULT};
	rfh2_write(&written, list->items, list->count, &md);
	span rest = content(&written);
	require(rfh2_take(&again, &md, &rest) == 0 && rest.length == 0);
	rfh2_write(&rewritten, again.items, again.count, &md);
	require(again.count <= list->count && rewritten.length <= written.length);
}

static void try_rfh2(span input) {
	SCOPED_LIST properties list = {0};
	MQMD md = {MQMD_DEFAULT};
	SET_NAME(md.Format, text(MQFMT_RF_HEADER_2));
	if (rfh2_take(&list, &md, &input) == 0) {
		write_and_read(&list);
	}
}

static void try_delivery(span fields) {
	static delivery d;
	SCOPED buffer shown = {0};
	MQMD md = {MQMD_DEFAULT};
	if (!read_delivery(fields, &d)) {
		return;
	}
	fill_descriptor(&md, &d, d.message.body);
	convert(&shown, d.message.body, (form){md.CodedCharSetId, md.Encoding}, (form){1200, MQENC_NATIVE});
	rfh2_write(&shown, d.properties, d.message.property_count, &md);
	write_dead_letter_header(&shown, &d.message, text("QM1"), &md);
	require(shown.length >= sizeof(MQDLH));
}

static void try_frames(span input) {
	manager_link l = {.socket = -1};
	append(&l.in, input);
	frame f;
	for (bool whole = true; whole && link_take_frame(&l, &f, &whole) == 0;) {
		if (whole && f.kind == DELIVERY) {
			try_delivery(f.fields.rest);
		} else if (whole) {
			require(reason_of(read_outcome(&f.fields)) < 9000);
		}
	}
	link_free(&l);
}

static void try_table(span input) {
	target t = {0};
	require(target_in_table(&t, input, text("QM1")) != 0 || t.route_count > 0);
	target_free(&t);
	SCOPED buffer quoted = {0};
	SCOPED buffer unquoted = {0};
	json_quote(&quoted, input);
	json_text(&unquoted, json_parse(content(&quoted)));
	require(equal(content(&unquoted), input));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
	void (*const decoders[])(span) = {try_frames, try_rfh2, try_table};
	if (size > 0) {
		decoders[data[0] % COUNT(decoders)](span_of(data + 1, size - 1));
	}
	return 0;
}
