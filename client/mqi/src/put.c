// MQPUT and MQPUT1.
#include <sys/random.h>
#include <time.h>

#include "descriptor.h"
#include "handle.h"
#include "object.h"
#include "rfh2.h"
#include "structure.h"
#include "verbs.h"

enum {
	SYNCPOINTS = MQPMO_SYNCPOINT | MQPMO_NO_SYNCPOINT,
	RESPONSES = MQPMO_ASYNC_RESPONSE | MQPMO_SYNC_RESPONSE,
	PASSING = MQPMO_PASS_IDENTITY_CONTEXT | MQPMO_PASS_ALL_CONTEXT,
	CONTEXTS = PASSING | MQPMO_SET_IDENTITY_CONTEXT | MQPMO_SET_ALL_CONTEXT | MQPMO_NO_CONTEXT | MQPMO_DEFAULT_CONTEXT,
	HONOURED = SYNCPOINTS | RESPONSES | CONTEXTS | MQPMO_NEW_MSG_ID | MQPMO_NEW_CORREL_ID | MQPMO_LOGICAL_ORDER |
			   MQPMO_FAIL_IF_QUIESCING | MQPMO_RESOLVE_LOCAL_Q | MQPMO_WARN_IF_NO_SUBS_MATCHED | MQPMO_RETAIN,
	LEFT_OUT = MQPMO_ALTERNATE_USER_AUTHORITY | MQPMO_SCOPE_QMGR | MQPMO_SUPPRESS_REPLYTO | MQPMO_NOT_OWN_SUBS |
			   MQPMO_MD_FOR_OUTPUT_ONLY,
	IN_GROUP = MQMF_MSG_IN_GROUP | MQMF_LAST_MSG_IN_GROUP,
	TICKET_PREFIX_AT = 16,
	TICKET_PREFIX_SIZE = 16,
};

// A put is one call's work.
typedef struct {
	span address;
	MQLONG opened_with;
	group *group;
	MQMD md;
	MQPMO pmo;
	message message;
	span body;
	uint8_t id[ID_SIZE];
	bool unheard;
} put;

static outcome check_options(const put *p) {
	MQLONG options = p->pmo.Options;
	if ((options & ~(HONOURED | LEFT_OUT)) || several(options & SYNCPOINTS) || several(options & RESPONSES) ||
		several(options & CONTEXTS)) {
		return MQRC_OPTIONS_ERROR;
	}
	if ((options & LEFT_OUT) || p->pmo.RecsPresent != 0 || p->pmo.Action == MQACTP_REPLY ||
		p->pmo.Action == MQACTP_REPORT) {
		return explain(MQRC_FUNCTION_NOT_SUPPORTED, "a put's options %#x, its records or its action are left out",
			(unsigned)(options & LEFT_OUT));
	}
	if (p->pmo.Action != MQACTP_NEW && p->pmo.Action != MQACTP_FORWARD) {
		return MQRC_ACTION_ERROR;
	}
	return (options & MQPMO_LOGICAL_ORDER) && p->md.Version < MQMD_VERSION_2 ? MQRC_WRONG_MD_VERSION : 0;
}

static outcome check_context(const put *p) {
	MQLONG may_set_all = p->opened_with & MQOO_SET_ALL_CONTEXT;
	MQLONG may_set = may_set_all | (p->opened_with & MQOO_SET_IDENTITY_CONTEXT);
	MQLONG may_pass_all = may_set_all | (p->opened_with & MQOO_PASS_ALL_CONTEXT);
	MQLONG may_pass = may_set | may_pass_all | (p->opened_with & MQOO_PASS_IDENTITY_CONTEXT);
	switch (p->pmo.Options & CONTEXTS) {
	case MQPMO_SET_ALL_CONTEXT:
		return may_set_all ? 0 : MQRC_NOT_OPEN_FOR_SET_ALL;
	case MQPMO_SET_IDENTITY_CONTEXT:
		return may_set ? 0 : MQRC_NOT_OPEN_FOR_SET_IDENT;
	case MQPMO_PASS_ALL_CONTEXT:
		return may_pass_all ? 0 : MQRC_NOT_OPEN_FOR_PASS_ALL;
	case MQPMO_PASS_IDENTITY_CONTEXT:
		return may_pass ? 0 : MQRC_NOT_OPEN_FOR_PASS_IDENT;
	default:
		return 0;
	}
}

// COPY_FIELDS copies the descriptor's fields from one up to another.
#define COPY_FIELDS(to, from, start, end)                                                            \
	memcpy((uint8_t *)(to) + offsetof(MQMD, start), (const uint8_t *)(from) + offsetof(MQMD, start), \
		offsetof(MQMD, end) - offsetof(MQMD, start))

// A user and a time that are left blank are the manager's to fill in.
static outcome set_context(connection *c, put *p) {
	static const MQMD blank = {MQMD_DEFAULT};
	TRY(check_context(p));
	MQLONG how = p->pmo.Options & CONTEXTS;
	const MQMD *source = &blank;
	if (how & PASSING) {
		const object *input = table_find(&c->objects, p->pmo.Context);
		if (input == NULL || !(input->options & MQOO_SAVE_ALL_CONTEXT)) {
			return MQRC_CONTEXT_HANDLE_ERROR;
		}
		if (!input->has_context) {
			return MQRC_CONTEXT_NOT_AVAILABLE;
		}
		source = &input->context;
	}
	if (!(how & (MQPMO_SET_IDENTITY_CONTEXT | MQPMO_SET_ALL_CONTEXT))) {
		COPY_FIELDS(&p->md, source, UserIdentifier, PutApplType);
	}
	if (how != MQPMO_SET_ALL_CONTEXT) {
		COPY_FIELDS(&p->md, how == MQPMO_PASS_ALL_CONTEXT ? source : &blank, PutApplType, GroupId);
	}
	if (!(how & (MQPMO_SET_ALL_CONTEXT | MQPMO_PASS_ALL_CONTEXT | MQPMO_NO_CONTEXT))) {
		p->md.PutApplType = MQAT_UNIX;
		SET_BYTES(p->md.PutApplName, BYTES_IN(c->target.program));
	}
	return 0;
}

static outcome make_id(MQBYTE24 id) {
	return getrandom(id, ID_SIZE, 0) == ID_SIZE ? 0 : explain(MQRC_RESOURCE_PROBLEM, "cannot make an id: %m");
}

static outcome set_ids(put *p) {
	MQMD *md = &p->md;
	bool in_order = (p->pmo.Options & MQPMO_LOGICAL_ORDER) != 0;
	if (in_order && p->group->seq != 0 && !(md->MsgFlags & IN_GROUP)) {
		return MQRC_INCOMPLETE_GROUP;
	}
	if (in_order) {
		SET_BYTES(md->GroupId, first(BYTES_IN(p->group->id), p->group->seq != 0 ? ID_SIZE : 0));
		md->MsgSeqNumber = (MQLONG)((uint32_t)p->group->seq + 1);
	}
	if ((md->MsgFlags & IN_GROUP) && is_zero(BYTES_IN(md->GroupId))) {
		TRY(make_id(md->GroupId));
	}
	if (p->pmo.Options & MQPMO_NEW_MSG_ID) {
		memset(md->MsgId, 0, sizeof(md->MsgId));
	}
	return p->pmo.Options & MQPMO_NEW_CORREL_ID ? make_id(md->CorrelId) : 0;
}

static outcome read_handles(const connection *c, const MQPMO *pmo, properties *list) {
	if (is_handle(pmo->OriginalMsgHandle)) {
		TRY(handle_read(c->handle, pmo->OriginalMsgHandle, list));
	}
	return is_handle(pmo->NewMsgHandle) ? handle_read(c->handle, pmo->NewMsgHandle, list) : 0;
}

// upload sends a long body ahead of its put. If the manager refuses it, it refuses the put as well.
static outcome upload(connection *c, put *p) {
	buffer *out = &c->link.out;
	p->message.cargo = ++c->link.last_request;
	p->message.long_body = p->body.length;
	for (span rest = p->body; rest.length > 0; rest = after(rest, CHUNK_SIZE)) {
		size_t start = begin_frame(out, UPLOAD);
		write_number(out, p->message.cargo);
		write_bytes(out, p->address);
		write_number(out, p->body.length);
		write_bytes(out, first(rest, CHUNK_SIZE));
		end_frame(out, start);
		TRY(link_flush(&c->link));
	}
	return 0;
}

static uint64_t persistence_of(const MQMD *md) {
	return md->Persistence == MQPER_PERSISTENT ? 1 : md->Persistence == MQPER_NOT_PERSISTENT ? 2 : 0;
}

static uint64_t write_put(connection *c, const put *p, uint64_t number, bool may_have_gone) {
	buffer *out = &c->link.out;
	uint64_t unit_id = p->pmo.Options & MQPMO_SYNCPOINT ? unit_join(c) : 0;
	size_t start;
	uint64_t request = begin_request(c, PUT, &start);
	write_bytes(out, p->address);
	write_number(out, unit_id);
	write_number(out, 0); // Pipeline
	write_number(out, persistence_of(&p->md));
	write_message(out, &p->message);
	write_number(out, 0); // Wait
	write_number(out, p->md.Expiry == MQEI_UNLIMITED ? 0 : (uint64_t)p->md.Expiry * TENTH);
	write_number(out, number);
	write_number(out, may_have_gone);
	write_number(out, false);    // Forgiving
	write_bytes(out, (span){0}); // Key
	write_number(out, 0);        // Delay
	write_number(out, p->md.Priority != MQPRI_PRIORITY_AS_Q_DEF);
	end_frame(out, start);
	return request;
}

// attempt notes the id that the message will have, in case the answer is lost.
static outcome attempt(connection *c, put *p, bool may_have_gone) {
	uint64_t number = ++c->link.last_number;
	fill(p->id, TICKET_PREFIX_SIZE, after(content(&c->link.ticket), TICKET_PREFIX_AT), 0);
	for (size_t i = TICKET_PREFIX_SIZE; i < ID_SIZE; i++) {
		p->id[i] = (uint8_t)(number >> 8 * (ID_SIZE - 1 - i));
	}
	if (p->body.length > LONG_BODY_AT) {
		TRY(upload(c, p));
	} else {
		p->message.body = p->body;
	}
	frame f;
	TRY(await_kind(c, write_put(c, p, number, may_have_gone), STORED, &f));
	SET_BYTES(p->id, read_array(&f.fields, ID_SIZE));
	bool persistent = read_number(&f.fields) != 0;
	read_number(&f.fields); // Duplicate
	p->unheard = read_number(&f.fields) != 0;
	c->unit.persistent |= persistent && (p->pmo.Options & MQPMO_SYNCPOINT);
	return 0;
}

// A unit of work that has done nothing yet loses nothing with its link.
static outcome store_in_unit(connection *c, put *p) {
	outcome o;
	do {
		if (c->unit.lost) {
			return MQRC_BACKED_OUT;
		}
		bool is_first = c->unit.id == 0;
		o = attempt(c, p, false);
		if (is_first && o == MQRC_CONNECTION_BROKEN && c->target.reconnects) {
			c->unit.id = 0;
		}
	} while (again(c, &o));
	return o;
}

static outcome store(connection *c, put *p) {
	bool may_have_gone = false;
	for (;;) {
		outcome o = attempt(c, p, may_have_gone);
		if (!again(c, &o) || c->fate == TOOK_EFFECT) {
			return o;
		}
		if (c->fate == UNKNOWN) {
			return MQRC_CALL_INTERRUPTED;
		}
		may_have_gone |= c->manager_restarted;
	}
}

static outcome send_message(connection *c, put *p) {
	SCOPED_LIST properties list = {0};
	SCOPED buffer reply_to = {0};
	MQMD of_body = p->md;
	span whole = p->body;
	TRY(rfh2_take(&list, &of_body, &p->body));
	if (list.flattened) { // so it stays as it is, in the body
		properties_free(&list);
		of_body = p->md;
		p->body = whole;
	}
	TRY(read_handles(c, &p->pmo, &list));
	if (p->body.length > MAX_BODY) {
		return explain(MQRC_MSG_TOO_BIG_FOR_Q_MGR, "a body may have 100 MiB at most");
	}
	describe_message(&p->message, &of_body, &reply_to);
	TRY(buffer_outcome(&reply_to));
	p->message.properties = list.items;
	p->message.property_count = list.count;
	p->message.header.retain = (p->pmo.Options & MQPMO_RETAIN) != 0;
	if (is_indispensable(&p->message)) {
		TRY(needs(c, HEADERS, "a program's own MsgId, a group, a report or a typed property"));
	}
	return p->pmo.Options & MQPMO_SYNCPOINT ? store_in_unit(c, p) : store(c, p);
}

static void note_stored(connection *c, put *p) {
	if (is_zero(BYTES_IN(p->md.MsgId))) {
		SET_BYTES(p->md.MsgId, BYTES_IN(p->id));
	}
	if (NAME_IN(p->md.PutDate).length == 0) {
		struct timespec t;
		clock_gettime(CLOCK_REALTIME, &t);
		stamp(t.tv_sec * 1000000 + t.tv_nsec / 1000, p->md.PutDate, p->md.PutTime);
	}
	SET_BYTES(p->group->id, BYTES_IN(p->md.GroupId));
	p->group->seq = (p->md.MsgFlags & IN_GROUP) == MQMF_MSG_IN_GROUP ? p->md.MsgSeqNumber : 0;
	resolve_names(c, p->address, p->pmo.ResolvedQName, p->pmo.ResolvedQMgrName);
	c->async_puts += (p->pmo.Options & MQPMO_ASYNC_RESPONSE) && c->async_puts < INT32_MAX;
}

static outcome carry_out(connection *c, put *p, void *descriptor, void *options, MQLONG length, const void *data) {
	p->md = (MQMD){MQMD_DEFAULT};
	p->pmo = (MQPMO){MQPMO_DEFAULT};
	TRY(copy_in(&PMO, options, &p->pmo));
	if (descriptor != NULL || !(is_handle(p->pmo.OriginalMsgHandle) || is_handle(p->pmo.NewMsgHandle))) {
		TRY(copy_in(&MD, descriptor, &p->md));
	}
	TRY(check_buffer(data, length));
	p->body = span_of(data, (size_t)length);
	TRY(check_options(p));
	TRY(set_context(c, p));
	TRY(set_ids(p));
	outcome checked = check_descriptor(&p->md);
	if (is_failure(checked)) {
		return checked;
	}
	TRY(send_message(c, p));
	note_stored(c, p);
	if (descriptor != NULL) {
		copy_out(&MD, descriptor, &p->md);
	}
	copy_out(&PMO, options, &p->pmo);
	return p->unheard && (p->pmo.Options & MQPMO_WARN_IF_NO_SUBS_MATCHED) ? WARNING(MQRC_NO_SUBS_MATCHED) : checked;
}

outcome mqi_put(MQHCONN hconn, MQHOBJ hobj, void *descriptor, void *options, MQLONG length, const void *data) {
	ENTER(c, hconn);
	object *o = NULL;
	TRY(object_find(c, hobj, MQOO_OUTPUT, MQRC_NOT_OPEN_FOR_OUTPUT, &o));
	put p = {.address = content(&o->address), .opened_with = o->options, .group = &o->putting};
	return carry_out(c, &p, descriptor, options, length, data);
}

outcome mqi_put_one(
	MQHCONN hconn, void *description, void *descriptor, void *options, MQLONG length, const void *data) {
	ENTER(c, hconn);
	MQOD od = {MQOD_DEFAULT};
	TRY(copy_in(&OD, description, &od));
	SCOPED buffer address = {0};
	TRY(address_of(c, &od, description, &address));
	put p = {.address = content(&address), .opened_with = MQOO_SET_ALL_CONTEXT, .group = &(group){.seq = 0}};
	outcome o = carry_out(c, &p, descriptor, options, length, data);
	if (!is_failure(o)) {
		resolve_names(c, p.address, od.ResolvedQName, od.ResolvedQMgrName);
		copy_out(&OD, description, &od);
	}
	return o;
}
