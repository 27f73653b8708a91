// MQSUB. A subscription's messages are read as a queue's are, so both of its handles are the manager's handles to that.
#include "object.h"
#include "structure.h"
#include "verbs.h"

enum {
	HONOURED = MQSO_CREATE | MQSO_RESUME | MQSO_DURABLE | MQSO_MANAGED | MQSO_FAIL_IF_QUIESCING | MQSO_WILDCARD_TOPIC |
			   MQSO_FIXED_USERID | MQSO_NO_READ_AHEAD | MQSO_READ_AHEAD | MQSO_NO_MULTICAST,
	LEFT_OUT = MQSO_ALTER | MQSO_GROUP_SUB | MQSO_SET_IDENTITY_CONTEXT | MQSO_SET_CORREL_ID | MQSO_ANY_USERID |
			   MQSO_PUBLICATIONS_ON_REQUEST | MQSO_NEW_PUBLICATIONS_ONLY | MQSO_WILDCARD_CHAR | MQSO_SCOPE_QMGR |
			   MQSO_ALTERNATE_USER_AUTHORITY,
};

static outcome check(const MQSD *sd, span name) {
	MQLONG options = sd->Options;
	if ((options & ~(HONOURED | LEFT_OUT)) || !(options & (MQSO_CREATE | MQSO_RESUME | MQSO_ALTER))) {
		return MQRC_OPTIONS_ERROR;
	}
	if ((options & LEFT_OUT) || sd->SubExpiry != MQEI_UNLIMITED) {
		return explain(MQRC_FUNCTION_NOT_SUPPORTED, "a subscription's options %#x, or its expiry, are left out",
			(unsigned)(options & LEFT_OUT));
	}
	if ((options & MQSO_CREATE) && !(options & MQSO_MANAGED)) {
		return explain(MQRC_FUNCTION_NOT_SUPPORTED, "a program's subscription must be MQSO_MANAGED: "
													"to fill a queue of your own, use DEFINE SUB");
	}
	return name.length == 0 && (options & (MQSO_DURABLE | MQSO_RESUME)) ? MQRC_SUB_NAME_ERROR : 0;
}

static outcome resume(connection *c, object *sub, span name) {
	TRY(needs(c, TOPICS, "topics"));
	append(&sub->source, text(SUBSCRIPTION_PREFIX));
	append(&sub->source, name);
	c->foreseen = MQRC_NO_SUBSCRIPTION;
	outcome o = object_open(c, sub);
	c->foreseen = 0;
	return o;
}

static outcome create(connection *c, object *sub, MQSD *sd, void *callers, span name) {
	span string;
	span selector;
	TRY(string_in(callers, &sd->ObjectString, MQRC_OBJECT_STRING_ERROR, &string));
	TRY(string_in(callers, &sd->SelectionString, MQRC_SELECTION_STRING_ERROR, &selector));
	buffer_clear(&sub->source);
	TRY(topic_of(c, NAME_IN(sd->ObjectName), string, &sub->source));
	string_out(callers, &sd->ResObjectString, after(content(&sub->source), strlen(TOPIC_PREFIX)));
	append(&sub->as, name);
	append(&sub->where, trim(selector));
	sub->durable = (sd->Options & MQSO_DURABLE) != 0;
	return object_open(c, sub);
}

static outcome subscribe(connection *c, object *sub, MQSD *sd, void *callers, span name) {
	sub->access = TO_FETCH | TO_BROWSE;
	outcome o = name.length > 0 ? resume(c, sub, name) : MQRC_NO_SUBSCRIPTION;
	if (o == 0 && !(sd->Options & MQSO_RESUME)) {
		return MQRC_SUB_ALREADY_EXISTS;
	}
	return o == MQRC_NO_SUBSCRIPTION && (sd->Options & MQSO_CREATE) ? create(c, sub, sd, callers, name) : o;
}

static outcome open_messages(connection *c, const object *sub, loose_long *hobj) {
	object *messages = NULL;
	TRY(object_add(c, MQOT_Q, MQOO_INPUT_SHARED | MQOO_BROWSE | MQOO_INQUIRE, &messages));
	messages->access = sub->access;
	append(&messages->source, content(&sub->address));
	outcome o = object_open(c, messages);
	if (o != 0) {
		object_discard(c, messages);
		return o;
	}
	*hobj = messages->handle;
	return 0;
}

outcome mqi_subscribe(MQHCONN hconn, void *description, loose_long *hobj, loose_long *hsub) {
	ENTER(c, hconn);
	if (hobj == NULL || hsub == NULL) {
		return MQRC_HOBJ_ERROR;
	}
	MQSD sd = {MQSD_DEFAULT};
	TRY(copy_in(&SD, description, &sd));
	span name;
	TRY(string_in(description, &sd.SubName, MQRC_SUB_NAME_ERROR, &name));
	TRY(check(&sd, name));
	object *sub = NULL;
	TRY(object_add(c, SUBSCRIPTION, 0, &sub));
	outcome o = subscribe(c, sub, &sd, description, name);
	if (o == 0) {
		o = open_messages(c, sub, hobj);
	}
	if (o != 0) {
		object_discard(c, sub);
		link_flush(&c->link);
		return o;
	}
	copy_out(&SD, description, &sd);
	*hsub = sub->handle;
	return 0;
}

outcome mqi_request_publications(MQHCONN hconn, MQHOBJ hsub, MQLONG action, const void *options) {
	ENTER(c, hconn);
	const object *sub = table_find(&c->objects, hsub);
	if (sub == NULL || sub->type != SUBSCRIPTION) {
		return MQRC_HOBJ_ERROR;
	}
	if (action != MQSR_ACTION_PUBLICATION || options == NULL) {
		return options == NULL ? MQRC_SRO_ERROR : MQRC_ACTION_ERROR;
	}
	return explain(MQRC_FUNCTION_NOT_SUPPORTED, "retained publications come when a subscription is made");
}
