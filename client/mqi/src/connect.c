// The verbs that concern a connection as a whole.
#include "callback.h"
#include "handle.h"
#include "structure.h"
#include "verbs.h"

enum {
	SHARING = MQCNO_HANDLE_SHARE_NONE | MQCNO_HANDLE_SHARE_BLOCK | MQCNO_HANDLE_SHARE_NO_BLOCK,
	RECONNECTING = MQCNO_RECONNECT | MQCNO_RECONNECT_DISABLED | MQCNO_RECONNECT_Q_MGR,
	BINDINGS = MQCNO_LOCAL_BINDING | MQCNO_CLIENT_BINDING,
	// These tune what Barge does not have, and change nothing that a program can see.
	HINTS = MQCNO_FASTPATH_BINDING | MQCNO_SHARED_BINDING | MQCNO_ISOLATED_BINDING | MQCNO_ACCOUNTING_MQI_ENABLED |
			MQCNO_ACCOUNTING_MQI_DISABLED | MQCNO_ACCOUNTING_Q_ENABLED | MQCNO_ACCOUNTING_Q_DISABLED |
			MQCNO_NO_CONV_SHARING | MQCNO_ALL_CONVS_SHARE | MQCNO_ACTIVITY_TRACE_ENABLED |
			MQCNO_ACTIVITY_TRACE_DISABLED,
	PREFIX_AT = 16, // in a ticket
};

int mqi_conclude(outcome o, void *completion, void *reason) {
	MQLONG codes[] = {completion_of(o), reason_of(o)};
	if (completion != NULL) {
		memcpy(completion, &codes[0], sizeof(MQLONG));
	}
	if (reason != NULL) {
		memcpy(reason, &codes[1], sizeof(MQLONG));
	}
	return 0;
}

static outcome establish(connection *c, const MQCNO *cno, void *callers) {
	TRY(link_dial(&c->link, &c->target));
	if (cno->Version >= MQCNO_VERSION_5) {
		span id = first(after(content(&c->link.ticket), PREFIX_AT), sizeof(cno->ConnectionId));
		fill((uint8_t *)callers + offsetof(MQCNO, ConnectionId), sizeof(cno->ConnectionId), id, 0);
	}
	return 0;
}

outcome mqi_connect_with(const MQCHAR *manager, void *options, loose_long *hconn) {
	if (hconn == NULL) {
		return MQRC_HCONN_ERROR;
	}
	*hconn = MQHC_UNUSABLE_HCONN;
	if (manager == NULL) {
		return MQRC_Q_MGR_NAME_ERROR;
	}
	MQCNO cno = {MQCNO_DEFAULT};
	TRY(copy_in(&CNO, options, &cno));
	MQLONG asked = cno.Options;
	if ((asked & ~(SHARING | RECONNECTING | BINDINGS | HINTS)) || several(asked & SHARING) ||
		several(asked & RECONNECTING) || several(asked & BINDINGS)) {
		return MQRC_OPTIONS_ERROR;
	}
	__attribute__((cleanup(target_free))) target t = {0};
	TRY(target_find(&t, name_in(manager, MQ_Q_MGR_NAME_LENGTH), &cno, options));
	bool shared = (asked & SHARING & ~MQCNO_HANDLE_SHARE_NONE) != 0;
	MQHCONN existing = shared ? 0 : connection_of_thread(&t);
	if (existing != 0) {
		*hconn = existing;
		return WARNING(MQRC_ALREADY_CONNECTED);
	}
	__attribute__((cleanup(connection_leave))) hold h = {0};
	pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &h.cancel_state);
	TRY(connection_add(&h.connection, shared, (asked & MQCNO_HANDLE_SHARE_BLOCK) != 0));
	h.connection->target = t;
	t = (target){0};
	outcome o = establish(h.connection, &cno, options);
	if (o != 0) {
		connection_close(h.connection);
		return o;
	}
	*hconn = h.connection->handle;
	return 0;
}

outcome mqi_connect(const MQCHAR *manager, loose_long *hconn) {
	MQCNO cno = {MQCNO_DEFAULT};
	return mqi_connect_with(manager, &cno, hconn);
}

// As with IBM MQ, to disconnect commits, and to end without that backs out.
outcome mqi_disconnect(loose_long *hconn) {
	if (hconn == NULL) {
		return MQRC_HCONN_ERROR;
	}
	ENTER_AS(c, *hconn, STOPPING);
	if (c->callback_depth > 0) {
		return MQRC_CALL_IN_PROGRESS;
	}
	callbacks_end(c);
	outcome o = unit_commit(c);
	c->target.reconnects = false;
	// The wait has exclusive opens and temporary queues gone by the time that this returns.
	uint64_t last = objects_close(c);
	frame f;
	if (last != 0) {
		await_kind(c, last, DONE, &f);
	}
	write_forget(c, content(&c->link.ticket));
	link_flush(&c->link);
	handles_delete(c->handle);
	connection_close(c);
	*hconn = MQHC_UNUSABLE_HCONN;
	return o == MQRC_BACKED_OUT ? WARNING(o) : o;
}

outcome mqi_begin(MQHCONN hconn, const void *options) {
	ENTER(c, hconn);
	MQBO bo = {MQBO_DEFAULT};
	if (options != NULL) {
		TRY(copy_in(&BO, options, &bo));
	}
	if (bo.Options != MQBO_NONE) {
		return MQRC_OPTIONS_ERROR;
	}
	if (c->unit.id != 0) {
		return MQRC_UOW_IN_PROGRESS;
	}
	return explain(WARNING(MQRC_NO_EXTERNAL_PARTICIPANTS), "there is no XA: a unit of work has only messages");
}

outcome mqi_commit(MQHCONN hconn) {
	ENTER(c, hconn);
	return unit_commit(c);
}

outcome mqi_back_out(MQHCONN hconn) {
	ENTER(c, hconn);
	return unit_back_out(c);
}

// Every put is answered before it returns, so there is never a failure to report later.
outcome mqi_status(MQHCONN hconn, MQLONG type, void *status) {
	ENTER_AS(c, hconn, HARMLESS);
	MQSTS sts = {MQSTS_DEFAULT};
	TRY(copy_in(&STS, status, &sts));
	if (type != MQSTAT_TYPE_ASYNC_ERROR && type != MQSTAT_TYPE_RECONNECTION && type != MQSTAT_TYPE_RECONNECTION_ERROR) {
		return MQRC_STAT_TYPE_ERROR;
	}
	bool counts_puts = type == MQSTAT_TYPE_ASYNC_ERROR;
	outcome state = !counts_puts && c->link.socket < 0 ? MQRC_CONNECTION_BROKEN : 0;
	sts.CompCode = completion_of(state);
	sts.Reason = state;
	sts.PutSuccessCount = counts_puts ? c->async_puts : 0;
	sts.PutWarningCount = 0;
	sts.PutFailureCount = 0;
	c->async_puts -= sts.PutSuccessCount;
	copy_out(&STS, status, &sts);
	return 0;
}
