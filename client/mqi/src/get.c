#include "get.h"

#include "charset.h"
#include "descriptor.h"
#include "fetch.h"
#include "handle.h"
#include "match.h"
#include "rfh2.h"
#include "structure.h"
#include "verbs.h"

enum {
	PROPERTY_FORMS = MQGMO_PROPERTIES_FORCE_MQRFH2 | MQGMO_NO_PROPERTIES | MQGMO_PROPERTIES_IN_HANDLE |
					 MQGMO_PROPERTIES_COMPATIBILITY,
	UNDER_CURSOR = MQGMO_MSG_UNDER_CURSOR | MQGMO_BROWSE_MSG_UNDER_CURSOR,
	// Every message is complete, since none is a segment.
	HONOURED = BROWSES | SYNCPOINTS | PROPERTY_FORMS | UNDER_CURSOR | MQGMO_WAIT | MQGMO_FAIL_IF_QUIESCING |
			   MQGMO_ACCEPT_TRUNCATED_MSG | MQGMO_CONVERT | MQGMO_LOGICAL_ORDER | MQGMO_COMPLETE_MSG |
			   MQGMO_ALL_SEGMENTS_AVAILABLE,
	LEFT_OUT = MQGMO_LOCK | MQGMO_UNLOCK | MQGMO_ALL_MSGS_AVAILABLE | MQGMO_MARK_BROWSE_HANDLE |
			   MQGMO_MARK_BROWSE_CO_OP | MQGMO_UNMARK_BROWSE_CO_OP | MQGMO_UNMARK_BROWSE_HANDLE |
			   MQGMO_UNMARKED_BROWSE_MSG | MQGMO_SET_SIGNAL | MQGMO_MARK_SKIP_BACKOUT,
};

outcome check_get(const connection *c, const object *o, const MQGMO *gmo) {
	MQLONG options = gmo->Options;
	bool browses = (options & BROWSES) != 0;
	if ((options & ~(HONOURED | LEFT_OUT)) || several(options & SYNCPOINTS) || several(options & PROPERTY_FORMS) ||
		several(options & (BROWSES | UNDER_CURSOR)) || (browses && (options & SYNCPOINTS & ~MQGMO_NO_SYNCPOINT))) {
		return MQRC_OPTIONS_ERROR;
	}
	if (options & LEFT_OUT) {
		return explain(MQRC_FUNCTION_NOT_SUPPORTED, "a get's options %#x are left out", (unsigned)(options & LEFT_OUT));
	}
	if ((options & (BROWSES | UNDER_CURSOR)) && !(o->options & MQOO_BROWSE)) {
		return MQRC_NOT_OPEN_FOR_BROWSE;
	}
	if (!browses && !(o->options & ANY_INPUT)) {
		return MQRC_NOT_OPEN_FOR_INPUT;
	}
	if ((options & MQGMO_WAIT) && gmo->WaitInterval < MQWI_UNLIMITED) {
		return MQRC_WAIT_INTERVAL_ERROR;
	}
	bool has_handle = is_handle(gmo->MsgHandle) || (options & MQGMO_PROPERTIES_IN_HANDLE);
	return has_handle ? handle_read(c->handle, gmo->MsgHandle, NULL) : 0;
}

// A getting is one call's work.
typedef struct {
	connection *connection;
	object *object;
	const MQGMO *gmo;
	form wanted;
	size_t room;
	int64_t deadline;
	match match;
	MQMD md;
	span data;
} getting;

static MQLONG property_form(const MQGMO *gmo) {
	if (gmo->Options & PROPERTY_FORMS) {
		return gmo->Options & PROPERTY_FORMS;
	}
	if (is_handle(gmo->MsgHandle)) {
		return MQGMO_PROPERTIES_IN_HANDLE;
	}
	return text(secure_getenv("BARGE_NO_RFH2")).length > 0 ? MQGMO_NO_PROPERTIES : MQGMO_PROPERTIES_COMPATIBILITY;
}

// convert_body leaves the body as it is, with a warning, if it cannot be converted.
static outcome convert_body(getting *g, buffer *converted) {
	form has = {g->md.CodedCharSetId, g->md.Encoding};
	if (!(g->gmo->Options & MQGMO_CONVERT) || (has.ccsid == g->wanted.ccsid && has.encoding == g->wanted.encoding)) {
		return 0;
	}
	if (!is(NAME_IN(g->md.Format), "MQSTR")) {
		return WARNING(MQRC_FORMAT_ERROR);
	}
	outcome o = convert(converted, g->data, has, g->wanted);
	if (o != 0) {
		return converted->failed ? MQRC_STORAGE_NOT_AVAILABLE : WARNING(o);
	}
	g->data = content(converted);
	g->md.CodedCharSetId = g->wanted.ccsid;
	g->md.Encoding = g->wanted.encoding;
	return 0;
}

// present makes the descriptor and the data of the message in hand. It may return a warning.
static outcome present(getting *g) {
	connection *c = g->connection;
	const message *m = &c->delivery.message;
	SCOPED buffer converted = {0};
	SCOPED buffer rfh2 = {0};
	g->data = body_in_hand(c);
	fill_descriptor(&g->md, &c->delivery, g->data);
	outcome conversion = convert_body(g, &converted);
	if (is_failure(conversion)) {
		return conversion;
	}
	bool has_form = m->property_count > 0 || is_handle(g->gmo->MsgHandle);
	MQLONG how = has_form ? property_form(g->gmo) : MQGMO_NO_PROPERTIES;
	if (how == MQGMO_PROPERTIES_IN_HANDLE) {
		TRY(handle_write(c->handle, g->gmo->MsgHandle, m));
	} else if (how != MQGMO_NO_PROPERTIES) {
		rfh2_write(&rfh2, m->properties, m->property_count, &g->md);
	}
	buffer_clear(&c->presented);
	if (m->dead_reason != 0) {
		write_dead_letter_header(&c->presented, m, content(&c->link.manager), &g->md);
	}
	append(&c->presented, content(&rfh2));
	if (c->presented.length > 0 || converted.data != NULL) {
		append(&c->presented, g->data);
		g->data = content(&c->presented);
	}
	TRY(buffer_outcome(&rfh2) | buffer_outcome(&c->presented));
	if (g->data.length > g->room) {
		bool accepted = (g->gmo->Options & MQGMO_ACCEPT_TRUNCATED_MSG) != 0;
		return WARNING(accepted ? MQRC_TRUNCATED_MSG_ACCEPTED : MQRC_TRUNCATED_MSG_FAILED);
	}
	return conversion;
}

static bool is_had(outcome presented) {
	return !is_failure(presented) && presented != WARNING(MQRC_TRUNCATED_MSG_FAILED);
}

static outcome browse_once(getting *g) {
	connection *c = g->connection;
	if (g->gmo->Options & UNDER_CURSOR) {
		TRY(peek_under(c, g->object));
		return present(g);
	}
	TRY(peek(c, g->object, widest(&g->match), g->deadline));
	outcome o = present(g);
	if (is_had(o)) {
		advance(c, g->object);
	}
	return o;
}

static outcome browse(getting *g) {
	outcome o;
	do {
		o = g->object->ended != 0 ? g->object->ended : browse_once(g);
	} while (again(g->connection, &o));
	return o;
}

static outcome find(getting *g, uint64_t *stream) {
	connection *c = g->connection;
	object *o = g->object;
	bool for_unit = (g->gmo->Options & SYNCPOINTS & ~MQGMO_NO_SYNCPOINT) != 0;
	// A consumer ends its unit only when it has a message, so it is given one, and learns from MQCMIT.
	bool is_consumers = c->dispatcher_holds && c->callback_depth == 0;
	TRY(for_unit && c->unit.lost && !is_consumers ? MQRC_BACKED_OUT : o->ended);
	if (g->gmo->Options & UNDER_CURSOR) {
		return receive(c, o, &(selection){.id = BYTES_IN(o->cursor.id)}, 0, for_unit, stream);
	}
	if (g->match.has_second) {
		outcome result = receive(c, o, &g->match.selection, 0, for_unit, stream);
		if (result != MQRC_NO_MSG_AVAILABLE) {
			return result;
		}
	}
	return receive(c, o, widest(&g->match), g->deadline, for_unit, stream);
}

static bool is_for_unit(const getting *g) {
	MQLONG options = g->gmo->Options;
	bool persistent = g->connection->delivery.message.persistent;
	return (options & MQGMO_SYNCPOINT) || ((options & MQGMO_SYNCPOINT_IF_PERSISTENT) && persistent);
}

// The program has the message only once the manager has let it go, so a broken link never shows it twice.
static outcome take(getting *g) {
	connection *c = g->connection;
	for (;;) {
		uint64_t stream = 0;
		outcome o = find(g, &stream);
		if (again(c, &o)) {
			continue;
		}
		TRY(o);
		outcome presented = present(g);
		if (!is_had(presented)) {
			leave(c, g->object, stream);
			return presented;
		}
		o = settle(c, stream, is_for_unit(g));
		if (!again(c, &o) || c->fate == TOOK_EFFECT) {
			return o != 0 ? o : presented;
		}
		if (c->fate == UNKNOWN) {
			return WARNING(MQRC_CALL_INTERRUPTED); // it may come again, which is better than never
		}
	}
}

static void note_had(getting *g, group *in) {
	object *o = g->object;
	bool goes_on = (g->md.MsgFlags & (MQMF_MSG_IN_GROUP | MQMF_LAST_MSG_IN_GROUP)) == MQMF_MSG_IN_GROUP;
	SET_BYTES(in->id, BYTES_IN(g->md.GroupId));
	in->seq = goes_on ? g->md.MsgSeqNumber : 0;
	o->has_context = !(g->gmo->Options & BROWSES) && (o->options & MQOO_SAVE_ALL_CONTEXT);
	if (o->has_context) {
		o->context = g->md;
	}
	if (g->gmo->Options & MQGMO_MSG_UNDER_CURSOR) {
		o->cursor.on_message = false;
	} else if (!(g->gmo->Options & BROWSES)) {
		forget_page(&o->cursor);
	}
}

static void fill_options(const getting *g, MQGMO *gmo) {
	MQLONG flags = g->md.MsgFlags;
	resolve_names(g->connection, content(&g->object->address), gmo->ResolvedQName, NULL);
	gmo->GroupStatus = flags & MQMF_LAST_MSG_IN_GROUP ? MQGS_LAST_MSG_IN_GROUP
					   : flags & MQMF_MSG_IN_GROUP    ? MQGS_MSG_IN_GROUP
													  : MQGS_NOT_IN_GROUP;
	gmo->SegmentStatus = MQSS_NOT_A_SEGMENT;
	gmo->Segmentation = flags & MQMF_SEGMENTATION_ALLOWED ? MQSEG_ALLOWED : MQSEG_INHIBITED;
	gmo->ReturnedLength = (MQLONG)least(g->data.length, g->room);
	memset(gmo->MsgToken, 0, sizeof(gmo->MsgToken));
	if ((gmo->Options & BROWSES) && gmo->Version >= MQGMO_VERSION_3) {
		issue_token(g->connection, gmo->MsgToken);
	}
}

static void end_getting(getting *g) { match_free(&g->match); }

outcome get(connection *c, object *o, MQMD *md, MQGMO *gmo, size_t room, int64_t deadline, span *data) {
	__attribute__((cleanup(end_getting))) getting g = {
		.connection = c,
		.object = o,
		.gmo = gmo,
		.room = room,
		.deadline = deadline,
		.md = *md,
		.wanted = form_of(md->CodedCharSetId, md->Encoding),
	};
	bool under_cursor = (gmo->Options & UNDER_CURSOR) != 0;
	if (under_cursor && !o->cursor.on_message) {
		return MQRC_NO_MSG_UNDER_CURSOR;
	}
	if (gmo->Options & MQGMO_BROWSE_FIRST) {
		rewind_cursor(&o->cursor);
	}
	group *in = gmo->Options & BROWSES ? &o->cursor.group : &o->getting;
	if (!under_cursor) {
		TRY(match_make(&g.match, c, o, md, gmo, in));
	}
	outcome result = gmo->Options & BROWSES ? browse(&g) : take(&g);
	if (is_failure(result)) {
		return under_cursor && result == MQRC_NO_MSG_AVAILABLE ? MQRC_NO_MSG_UNDER_CURSOR : result;
	}
	if (is_had(result)) {
		note_had(&g, in);
	}
	fill_options(&g, gmo);
	*md = g.md;
	*data = g.data;
	return result;
}

outcome mqi_get(
	MQHCONN hconn, MQHOBJ hobj, void *descriptor, void *options, MQLONG room, void *data, loose_long *length) {
	ENTER(c, hconn);
	object *o = NULL;
	TRY(object_find(c, hobj, ~0, MQRC_NOT_OPEN_FOR_INPUT, &o));
	MQMD md = {MQMD_DEFAULT};
	MQGMO gmo = {MQGMO_DEFAULT};
	TRY(copy_in(&GMO, options, &gmo));
	if (descriptor != NULL || !is_handle(gmo.MsgHandle)) {
		TRY(copy_in(&MD, descriptor, &md));
	}
	TRY(check_buffer(data, room));
	TRY(length == NULL ? MQRC_DATA_LENGTH_ERROR : check_get(c, o, &gmo));
	int64_t deadline = 0;
	if (gmo.Options & MQGMO_WAIT) {
		deadline = gmo.WaitInterval == MQWI_UNLIMITED ? NEVER : now() + gmo.WaitInterval + (gmo.WaitInterval > 0);
	}
	span got = {0};
	outcome result = get(c, o, &md, &gmo, (size_t)room, deadline, &got);
	if (is_failure(result)) {
		return result;
	}
	fill(data, least(got.length, (size_t)room), got, 0);
	*length = (MQLONG)got.length;
	if (descriptor != NULL) {
		copy_out(&MD, descriptor, &md);
	}
	copy_out(&GMO, options, &gmo);
	return result;
}
