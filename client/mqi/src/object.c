#include "object.h"

#include "callback.h"
#include "json.h"
#include "structure.h"
#include "verbs.h"

enum {
	CONTEXTS = MQOO_PASS_IDENTITY_CONTEXT | MQOO_PASS_ALL_CONTEXT | MQOO_SET_IDENTITY_CONTEXT | MQOO_SET_ALL_CONTEXT,
	PURPOSES = ANY_INPUT | MQOO_BROWSE | MQOO_OUTPUT | MQOO_INQUIRE | MQOO_SET,
	// These concern clusters and tuning, and change nothing where there are none.
	HINTS = MQOO_FAIL_IF_QUIESCING | MQOO_BIND_ON_OPEN | MQOO_BIND_NOT_FIXED | MQOO_BIND_ON_GROUP | MQOO_RESOLVE_NAMES |
			MQOO_RESOLVE_LOCAL_Q | MQOO_NO_READ_AHEAD | MQOO_READ_AHEAD | MQOO_NO_MULTICAST,
};

outcome object_find(connection *c, MQHOBJ handle, MQLONG options, outcome otherwise, object **found) {
	*found = table_find(&c->objects, handle);
	if (*found == NULL) {
		return MQRC_HOBJ_ERROR;
	}
	return ((*found)->options & options) == 0 ? otherwise : (*found)->ended;
}

outcome object_add(connection *c, MQLONG type, MQLONG options, object **added) {
	object *o = calloc(1, sizeof(object));
	if (o == NULL) {
		return MQRC_STORAGE_NOT_AVAILABLE;
	}
	o->type = type;
	o->options = options;
	outcome result = table_add(&c->objects, o, &o->handle);
	if (result != 0) {
		free(o);
		return result;
	}
	*added = o;
	return 0;
}

uint64_t object_discard(connection *c, object *o) {
	uint64_t request = o->parked_stream != 0 ? write_close(c, o->parked_stream, KEEP) : 0;
	request = o->request != 0 ? write_close(c, o->request, KEEP) : request;
	table_remove(&c->objects, o->handle);
	buffer *all[] = {
		&o->address, &o->selector, &o->source, &o->as, &o->where, &o->cursor.selection, &o->cursor.page, &o->parked};
	for (size_t i = 0; i < COUNT(all); i++) {
		buffer_free(all[i]);
	}
	free(o->consumer);
	free(o);
	return request;
}

uint64_t objects_close(connection *c) {
	uint64_t last = 0;
	EACH(object, o, &c->objects) {
		uint64_t request = object_discard(c, o);
		last = request != 0 ? request : last;
	}
	return last;
}

bool object_ends(connection *c, frame *done) {
	reader ahead = done->fields;
	uint64_t reason = read_number(&ahead);
	if (reason == 0 || reason == MQRC_NO_MSG_AVAILABLE) {
		return false;
	}
	EACH(object, o, &c->objects) {
		if (o->request == done->request) {
			outcome cause = read_outcome(&done->fields);
			o->ended = cause == MQRC_UNKNOWN_OBJECT_NAME ? MQRC_Q_DELETED : cause;
			o->request = 0;
			return true;
		}
	}
	return false;
}

static void replace(buffer *b, span s) {
	buffer_clear(b);
	append(b, s);
}

static outcome ask_for_handle(connection *c, object *o) {
	buffer *out = &c->link.out;
	size_t start;
	uint64_t request = begin_request(c, OPEN_QUEUE, &start);
	write_bytes(out, content(&o->source));
	write_number(out, o->access);
	write_bytes(out, content(&o->as));
	write_number(out, false); // ForReplies
	write_number(out, o->durable);
	write_bytes(out, content(&o->where));
	end_frame(out, start);
	frame f;
	TRY(await_kind(c, request, HANDLE, &f));
	o->request = request;
	span granted = read_bytes(&f.fields);
	bool temporary = read_number(&f.fields) != 0;
	if (!equal(content(&o->address), granted)) { // a put that meets a broken link is still using it
		replace(&o->address, granted);
	}
	// What is temporary goes with a link, so it is made again under the name that it was given.
	if (temporary) {
		replace(&o->as, after(granted, begins(granted, SUBSCRIPTION_PREFIX) ? strlen(SUBSCRIPTION_PREFIX) : 0));
	} else {
		replace(&o->source, granted);
		buffer_clear(&o->as);
		buffer_clear(&o->where);
		o->durable = false;
	}
	if (equal(content(&o->source), granted)) {
		buffer_clear(&o->as);
	}
	return buffer_outcome(&o->address) | buffer_outcome(&o->source) | buffer_outcome(&o->as);
}

outcome object_open(connection *c, object *o) {
	TRY(buffer_outcome(&o->source) | buffer_outcome(&o->as) | buffer_outcome(&o->where) | buffer_outcome(&o->selector));
	outcome result;
	do {
		result = ask_for_handle(c, o);
	} while (again(c, &result));
	return result;
}

static outcome reopen(connection *c, object *o) {
	outcome result = ask_for_handle(c, o);
	if (result == MQRC_CONNECTION_BROKEN || result == MQRC_Q_MGR_QUIESCING) {
		return result;
	}
	if (result != 0) {
		o->ended = result;
		o->request = 0;
	}
	return 0;
}

// Those that make a temporary queue go first, since others may have opened it by name.
outcome objects_reopen(connection *c) {
	for (int makers = 1; makers >= 0; makers--) {
		EACH(object, o, &c->objects) {
			o->parked_stream = 0;
			if (o->request != 0 && (o->as.length > 0) == makers) {
				TRY(reopen(c, o));
			}
		}
	}
	return 0;
}

outcome topic_of(connection *c, span topic_object, span string, buffer *address) {
	TRY(needs(c, TOPICS, "topics"));
	append(address, text(TOPIC_PREFIX));
	size_t root = address->length;
	if (topic_object.length > 0) {
		SCOPED buffer request = {0};
		SCOPED buffer answer = {0};
		append(&request, text("{\"verb\":\"topic.object\",\"name\":"));
		json_quote(&request, topic_object);
		append_byte(&request, '}');
		TRY(command(c, content(&request), &answer));
		json_text(address, json_member(json_parse(content(&answer)), "topic"));
	}
	if (address->length > root && string.length > 0) {
		append_byte(address, '/');
	}
	append(address, string);
	return address->length > root ? buffer_outcome(address) : MQRC_TOPIC_STRING_ERROR;
}

outcome address_of(connection *c, const MQOD *od, const void *callers, buffer *address) {
	span name = NAME_IN(od->ObjectName);
	span manager = NAME_IN(od->ObjectQMgrName);
	if (od->RecsPresent != 0) {
		return explain(od->RecsPresent < 0 ? MQRC_RECS_PRESENT_ERROR : MQRC_FUNCTION_NOT_SUPPORTED,
			"distribution lists are left out: put to each queue, or to a group of sites");
	}
	if (od->ObjectType == MQOT_TOPIC) {
		span string;
		TRY(string_in(callers, &od->ObjectString, MQRC_OBJECT_STRING_ERROR, &string));
		return topic_of(c, name, string, address);
	}
	if (od->ObjectType != MQOT_Q) {
		bool is_ibms = od->ObjectType == MQOT_PROCESS || od->ObjectType == MQOT_NAMELIST;
		return is_ibms ? MQRC_FUNCTION_NOT_SUPPORTED : MQRC_OBJECT_TYPE_ERROR;
	}
	if (name.length == 0) {
		return MQRC_UNKNOWN_OBJECT_NAME;
	}
	if (is(name, "SYSTEM.ADMIN.COMMAND.QUEUE")) {
		return explain(MQRC_CMD_SERVER_NOT_AVAILABLE, "PCF is left out: use MQSC, or the REST call for it");
	}
	append(address, name);
	if (manager.length > 0) {
		append_byte(address, '@');
		append(address, manager);
	}
	return buffer_outcome(address);
}

void resolve_names(const connection *c, span address, MQCHAR48 queue, MQCHAR48 manager) {
	span name = contains(address, "=") ? (span){0} : cut(&address, '@');
	fill(queue, MQ_Q_NAME_LENGTH, name, ' ');
	if (manager != NULL) {
		fill(manager, MQ_Q_MGR_NAME_LENGTH, name.length > 0 && address.length > 0 ? address : content(&c->link.manager),
			' ');
	}
}

static outcome check_options(MQLONG type, MQLONG options) {
	if (options & (MQOO_ALTERNATE_USER_AUTHORITY | MQOO_CO_OP)) {
		return explain(MQRC_FUNCTION_NOT_SUPPORTED, "alternate users and cooperative browsing are left out");
	}
	if ((options & ~(PURPOSES | CONTEXTS | MQOO_SAVE_ALL_CONTEXT | HINTS)) || (options & PURPOSES) == 0 ||
		several(options & ANY_INPUT) || ((options & MQOO_SAVE_ALL_CONTEXT) && !(options & ANY_INPUT)) ||
		((options & CONTEXTS) && !(options & MQOO_OUTPUT))) {
		return MQRC_OPTIONS_ERROR;
	}
	MQLONG fitting = type == MQOT_Q_MGR ? MQOO_INQUIRE : type == MQOT_TOPIC ? MQOO_OUTPUT : PURPOSES;
	return options & PURPOSES & ~fitting ? MQRC_OPTION_NOT_VALID_FOR_TYPE : 0;
}

static uint8_t access_for(MQLONG options) {
	return (uint8_t)((options & MQOO_OUTPUT ? TO_DELIVER : 0) | (options & MQOO_BROWSE ? TO_BROWSE : 0) |
					 (options & MQOO_INPUT_EXCLUSIVE ? TO_FETCH_ALONE
						 : options & ANY_INPUT       ? TO_FETCH
													 : 0));
}

// Only the manager knows whether a name is a model's. It says so by refusing a name for a dynamic queue.
static outcome open_queue(connection *c, object *o, MQOD *od) {
	span name = NAME_IN(od->ObjectName);
	span manager = NAME_IN(od->ObjectQMgrName);
	bool is_local = manager.length == 0 || equal(manager, content(&c->link.manager));
	if (is_local && (o->options & PURPOSES) != MQOO_OUTPUT) {
		replace(&o->address, name);
	}
	append(&o->source, content(&o->address));
	if (o->access == 0) {
		SCOPED buffer description = {0};
		outcome result = describe_queue(c, content(&o->address), &description);
		return result == MQRC_NOT_AUTHORIZED && !(o->options & MQOO_INQUIRE) ? 0 : result;
	}
	if (manager.length == 0 || o->access != TO_DELIVER) {
		append(&o->as, NAME_IN(od->DynamicQName));
	}
	c->foreseen = o->as.length > 0 ? MQRC_OPTION_NOT_VALID_FOR_TYPE : 0;
	outcome result = object_open(c, o);
	c->foreseen = 0;
	if (result == MQRC_OPTION_NOT_VALID_FOR_TYPE && o->as.length > 0) {
		buffer_clear(&o->as);
		result = object_open(c, o);
	}
	span opened = content(&o->address);
	if (result == 0 && !contains(opened, "@") && !equal(opened, name)) {
		SET_NAME(od->ObjectName, opened);
		SET_NAME(od->ObjectQMgrName, content(&c->link.manager));
	}
	return result;
}

static outcome open_described(connection *c, object *o, MQOD *od, void *callers) {
	if (od->ObjectType == MQOT_Q_MGR) {
		span name = NAME_IN(od->ObjectName);
		return name.length == 0 || equal(name, content(&c->link.manager)) ? 0 : MQRC_UNKNOWN_OBJECT_NAME;
	}
	TRY(address_of(c, od, callers, &o->address));
	span selector;
	TRY(string_in(callers, &od->SelectionString, MQRC_SELECTION_STRING_ERROR, &selector));
	append(&o->selector, trim(selector));
	o->access = access_for(o->options);
	if (od->ObjectType == MQOT_TOPIC) {
		append(&o->source, content(&o->address));
		TRY(object_open(c, o));
		string_out(callers, &od->ResObjectString, after(content(&o->address), strlen(TOPIC_PREFIX)));
	} else {
		TRY(open_queue(c, o, od));
	}
	resolve_names(c, content(&o->address), od->ResolvedQName, od->ResolvedQMgrName);
	od->ResolvedType = od->ObjectType;
	return 0;
}

outcome mqi_open(MQHCONN hconn, void *description, MQLONG options, loose_long *hobj) {
	ENTER(c, hconn);
	if (hobj == NULL) {
		return MQRC_HOBJ_ERROR;
	}
	*hobj = MQHO_UNUSABLE_HOBJ;
	MQOD od = {MQOD_DEFAULT};
	TRY(copy_in(&OD, description, &od));
	TRY(check_options(od.ObjectType, options));
	object *o = NULL;
	TRY(object_add(c, od.ObjectType, options, &o));
	outcome result = open_described(c, o, &od, description);
	if (result != 0) {
		object_discard(c, o);
		link_flush(&c->link);
		return result;
	}
	copy_out(&OD, description, &od);
	*hobj = o->handle;
	return 0;
}

static outcome disposal_for(const object *o, MQLONG options, disposal *how) {
	*how = KEEP;
	switch (options & ~MQCO_QUIESCE) { // nothing is read ahead, so nothing is left to drain
	case MQCO_NONE:
		return 0;
	case MQCO_DELETE:
	case MQCO_DELETE_PURGE:
		*how = options & MQCO_DELETE && o->as.length == 0 ? DELETE_IF_EMPTY : PURGE_AND_DELETE;
		return o->type == MQOT_Q && o->access != 0 ? 0 : MQRC_OPTION_NOT_VALID_FOR_TYPE;
	case MQCO_REMOVE_SUB:
		*how = PURGE_AND_DELETE;
		return o->type == SUBSCRIPTION ? 0 : MQRC_OPTION_NOT_VALID_FOR_TYPE;
	case MQCO_KEEP_SUB:
		return o->type == SUBSCRIPTION ? 0 : MQRC_OPTION_NOT_VALID_FOR_TYPE;
	default:
		return MQRC_OPTIONS_ERROR;
	}
}

static outcome give_up_handle(connection *c, object *o, disposal how) {
	if (o->request == 0) {
		return 0;
	}
	if (o->parked_stream != 0) {
		write_close(c, o->parked_stream, KEEP);
		o->parked_stream = 0;
	}
	frame f;
	outcome result = await_kind(c, write_close(c, o->request, how), DONE, &f);
	if (result == 0 || (result == MQRC_CONNECTION_BROKEN && (how == KEEP || o->as.length > 0))) {
		o->request = 0;
	}
	return result;
}

// The manager removes no subscription that is being read, and the program may have its other handle open still.
static outcome close_readers(connection *c, const object *sub) {
	EACH(object, o, &c->objects) {
		if (o != sub && o->request != 0 && equal(content(&o->address), content(&sub->address))) {
			TRY(give_up_handle(c, o, KEEP));
			o->ended = MQRC_Q_DELETED;
		}
	}
	return 0;
}

outcome mqi_close(MQHCONN hconn, loose_long *hobj, MQLONG options) {
	ENTER(c, hconn);
	object *o = hobj != NULL ? table_find(&c->objects, *hobj) : NULL;
	if (o == NULL) {
		return MQRC_HOBJ_ERROR;
	}
	disposal how;
	TRY(disposal_for(o, options, &how));
	outcome result;
	do {
		result = o->type == SUBSCRIPTION && how != KEEP ? close_readers(c, o) : 0;
		result = result != 0 ? result : give_up_handle(c, o, how);
	} while (again(c, &result));
	if (result != 0 && result != MQRC_CONNECTION_BROKEN) {
		return result;
	}
	MQHOBJ handle = o->handle;
	consumer_deregister(c, o);
	o = table_find(&c->objects, handle); // which its callback may have closed
	if (o != NULL) {
		object_discard(c, o);
	}
	*hobj = MQHO_UNUSABLE_HOBJ;
	return result;
}
