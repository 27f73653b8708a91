// MQCB and MQCTL.
#include "callback.h"

#include <signal.h>

#include "get.h"
#include "structure.h"
#include "verbs.h"

enum {
	CALLS = MQCBDO_START_CALL | MQCBDO_STOP_CALL | MQCBDO_REGISTER_CALL | MQCBDO_DEREGISTER_CALL | MQCBDO_EVENT_CALL |
			MQCBDO_MC_EVENT_CALL | MQCBDO_FAIL_IF_QUIESCING,
};

void invoke(connection *c, const callback *cb, MQCBC *context, MQMD *md, MQGMO *gmo, void *data) {
	void (*function)(MQHCONN, void *, void *, void *, MQCBC *);
	memcpy(&function, &cb->description.CallbackFunction, sizeof(function));
	memcpy(context->StrucId, MQCBC_STRUC_ID, sizeof(context->StrucId));
	context->Version = MQCBC_VERSION_2;
	context->CallbackArea = cb->description.CallbackArea;
	context->ConnectionArea = c->connection_area;
	context->Flags = MQCBCF_NONE;
	MQHOBJ hobj = context->Hobj;
	bool is_handler = cb == &c->events;
	c->callback_depth++;
	function(c->handle, md, gmo, data, context);
	c->callback_depth--;
	// A callback may change both areas, and keeps what it has put there.
	c->connection_area = context->ConnectionArea;
	const object *o = table_find(&c->objects, hobj);
	if (is_handler) {
		c->events.description.CallbackArea = context->CallbackArea;
	} else if (o != NULL && o->consumer != NULL) {
		o->consumer->callback.description.CallbackArea = context->CallbackArea;
	}
}

void notify(connection *c, const callback *cb, MQHOBJ hobj, MQLONG call_type, outcome o) {
	MQCBC context = {.CallType = call_type, .Hobj = hobj, .CompCode = completion_of(o), .Reason = reason_of(o)};
	MQLONG running = o == MQRC_GET_INHIBITED ? MQCS_SUSPENDED_TEMPORARY : MQCS_NONE;
	context.State = !c->started ? MQCS_STOPPED : cb->suspended ? MQCS_SUSPENDED : running;
	invoke(c, cb, &context, NULL, NULL, NULL);
}

void callback_event(connection *c, outcome o) {
	if (c->events.registered) {
		notify(c, &c->events, MQHO_NONE, MQCBCT_EVENT_CALL, o);
	}
}

static void notify_if_asked(connection *c, const callback *cb, MQHOBJ hobj, MQLONG option, MQLONG call_type) {
	if (cb->registered && (cb->description.Options & option)) {
		notify(c, cb, hobj, call_type, 0);
	}
}

static void stop_one(connection *c, callback *cb, MQHOBJ hobj) {
	bool was_started = cb->started;
	cb->started = false;
	if (was_started) {
		notify_if_asked(c, cb, hobj, MQCBDO_STOP_CALL, MQCBCT_STOP_CALL);
	}
}

void stop_callbacks(connection *c) {
	c->started = false;
	c->suspended = false;
	EACH(object, o, &c->objects) {
		if (o->consumer != NULL) {
			stop_one(c, &o->consumer->callback, o->handle);
		}
	}
	stop_one(c, &c->events, MQHO_NONE);
}

static void deregister(connection *c, callback last, MQHOBJ hobj) {
	stop_one(c, &last, hobj);
	notify_if_asked(c, &last, hobj, MQCBDO_DEREGISTER_CALL, MQCBCT_DEREGISTER_CALL);
}

void consumer_deregister(connection *c, object *o) {
	if (o->consumer != NULL) {
		callback last = o->consumer->callback;
		free(o->consumer);
		o->consumer = NULL;
		deregister(c, last, o->handle);
	}
}

static void handler_deregister(connection *c) {
	callback last = c->events;
	c->events = (callback){0};
	deregister(c, last, MQHO_NONE);
}

void callbacks_end(connection *c) {
	stop_callbacks(c);
	EACH(object, o, &c->objects) {
		consumer_deregister(c, o);
	}
	handler_deregister(c);
}

static outcome check_description(const MQCBD *cbd) {
	if (cbd->Options & ~CALLS) {
		return MQRC_CBD_OPTIONS_ERROR;
	}
	if (cbd->CallbackFunction == NULL) {
		bool is_named = NAME_IN(cbd->CallbackName).length > 0;
		return is_named ? explain(MQRC_FUNCTION_NOT_SUPPORTED, "a callback is not loaded by name: give its address")
						: MQRC_CALLBACK_ROUTINE_ERROR;
	}
	return cbd->MaxMsgLength < MQCBD_FULL_MSG_LENGTH ? MQRC_MAX_MSG_LENGTH_ERROR : 0;
}

static void enrol(connection *c, callback *cb, const MQCBD *cbd, MQHOBJ hobj, MQLONG operation) {
	bool is_new = !cb->registered;
	cb->registered = true;
	cb->suspended = (operation & MQOP_SUSPEND) != 0;
	cb->description = *cbd;
	if (is_new) {
		notify_if_asked(c, cb, hobj, MQCBDO_REGISTER_CALL, MQCBCT_REGISTER_CALL);
	}
}

static outcome register_consumer(
	connection *c, object *o, MQLONG operation, const MQCBD *cbd, const void *descriptor, const void *options) {
	MQMD md = {MQMD_DEFAULT};
	MQGMO gmo = {MQGMO_DEFAULT};
	if (descriptor != NULL) {
		TRY(copy_in(&MD, descriptor, &md));
	}
	TRY(copy_in(&GMO, options, &gmo));
	if (several(gmo.Options & BROWSES)) { // for a consumer, FIRST with NEXT is NEXT
		gmo.Options &= ~MQGMO_BROWSE_FIRST;
	}
	TRY(check_get(c, o, &gmo));
	if (gmo.Options & (MQGMO_MSG_UNDER_CURSOR | MQGMO_BROWSE_MSG_UNDER_CURSOR)) {
		return MQRC_OPTIONS_ERROR;
	}
	if (o->consumer == NULL) {
		o->consumer = calloc(1, sizeof(consumer));
	}
	if (o->consumer == NULL) {
		return MQRC_STORAGE_NOT_AVAILABLE;
	}
	o->consumer->descriptor = md;
	o->consumer->options = gmo;
	o->consumer->quiet_since = now();
	enrol(c, &o->consumer->callback, cbd, o->handle, operation);
	return 0;
}

static outcome register_callback(connection *c, MQLONG operation, const void *description, MQHOBJ hobj,
	const void *descriptor, const void *options) {
	MQCBD cbd = {MQCBD_DEFAULT};
	TRY(copy_in(&CBD, description, &cbd));
	TRY(check_description(&cbd));
	if (cbd.CallbackType == MQCBT_EVENT_HANDLER) {
		enrol(c, &c->events, &cbd, MQHO_NONE, operation);
		return 0;
	}
	if (cbd.CallbackType != MQCBT_MESSAGE_CONSUMER) {
		return MQRC_CALLBACK_TYPE_ERROR;
	}
	object *o = NULL;
	TRY(object_find(c, hobj, ~0, MQRC_NOT_OPEN_FOR_INPUT, &o));
	return register_consumer(c, o, operation, &cbd, descriptor, options);
}

outcome mqi_callback(MQHCONN hconn, MQLONG operation, const void *description, MQHOBJ hobj, const void *descriptor,
	const void *options) {
	ENTER(c, hconn);
	if ((operation & ~MQOP_SUSPEND) == MQOP_REGISTER) {
		return register_callback(c, operation, description, hobj, descriptor, options);
	}
	if (operation != MQOP_DEREGISTER && operation != MQOP_SUSPEND && operation != MQOP_RESUME) {
		return MQRC_OPERATION_ERROR;
	}
	object *o = table_find(&c->objects, hobj);
	if (o == NULL && hobj == MQHO_NONE && operation == MQOP_DEREGISTER && c->events.registered) {
		handler_deregister(c);
		return 0;
	}
	if (o == NULL || o->consumer == NULL) {
		return o == NULL ? MQRC_HOBJ_ERROR : MQRC_CALLBACK_NOT_REGISTERED;
	}
	o->consumer->callback.suspended = operation == MQOP_SUSPEND;
	if (operation == MQOP_DEREGISTER) {
		consumer_deregister(c, o);
	}
	return 0;
}

static void *run_dispatcher(void *argument) {
	connection *c = argument;
	connection_take_turn(c, false, true);
	dispatch(c, false);
	connection_disown(c, false);
	return NULL;
}

// The thread starts with every signal blocked, so that the program's own threads get them all.
static bool start_thread(connection *c) {
	sigset_t all;
	sigset_t own;
	sigfillset(&all);
	pthread_sigmask(SIG_SETMASK, &all, &own);
	pthread_t thread;
	bool started = pthread_create(&thread, NULL, run_dispatcher, c) == 0;
	pthread_sigmask(SIG_SETMASK, &own, NULL);
	if (started) {
		pthread_detach(thread);
	}
	return started;
}

static outcome start(connection *c, bool waits) {
	if (c->started || (waits && c->callback_depth > 0)) {
		return MQRC_HCONN_ASYNC_ACTIVE;
	}
	if (c->link.socket < 0 && !c->target.reconnects) {
		return MQRC_CONNECTION_BROKEN;
	}
	if (waits) {
		connection_outwait_dispatcher(c);
	}
	if (c->closed || c->started) { // by another thread, meanwhile
		return c->closed ? MQRC_HCONN_ERROR : MQRC_HCONN_ASYNC_ACTIVE;
	}
	c->started = true;
	if (c->dispatching) {
		return 0;
	}
	connection_adopt(c);
	outcome o = c->alarm >= 0 && (waits || start_thread(c)) ? 0 : MQRC_RESOURCE_PROBLEM;
	if (o == 0 && waits) {
		o = dispatch(c, true);
	}
	if (o != 0 || waits) {
		stop_callbacks(c);
		connection_disown(c, true);
	}
	return o;
}

outcome mqi_control(MQHCONN hconn, MQLONG operation, const void *options) {
	ENTER_AS(c, hconn, operation == MQOP_STOP ? STOPPING : HARMLESS);
	MQCTLO ctlo = {MQCTLO_DEFAULT};
	TRY(copy_in(&CTLO, options, &ctlo));
	if (ctlo.Options & ~(MQCTLO_THREAD_AFFINITY | MQCTLO_FAIL_IF_QUIESCING)) {
		return MQRC_OPTIONS_ERROR;
	}
	switch (operation) {
	case MQOP_START:
	case MQOP_START_WAIT:
		c->connection_area = c->started ? c->connection_area : ctlo.ConnectionArea;
		return start(c, operation == MQOP_START_WAIT);
	case MQOP_STOP:
		stop_callbacks(c);
		return 0;
	case MQOP_SUSPEND:
	case MQOP_RESUME:
		c->suspended = c->started && operation == MQOP_SUSPEND;
		return c->started ? 0 : MQRC_OPERATION_NOT_ALLOWED;
	default:
		return MQRC_OPERATION_ERROR;
	}
}
