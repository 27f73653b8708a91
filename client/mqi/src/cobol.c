// The verbs under their names for COBOL, which passes every argument by reference. Each returns 0, since
// whatever it returned would become the program's RETURN-CODE.
#include "verbs.h"

typedef loose_long *long_at;
typedef loose_hmsg *hmsg_at;

// An argument that is OMITTED reads as a value that no verb takes.
static MQLONG long_in(long_at at) { return at != NULL ? *at : INT32_MIN; }
static MQHMSG hmsg_in(hmsg_at at) { return at != NULL ? *at : MQHM_UNUSABLE_HMSG; }

// VERB defines a function whose name in C is another, since cmqc.h has declared this one otherwise.
#define VERB(name, ...)                                                                                      \
	__attribute__((visibility("default"))) int cobol_##name(__VA_ARGS__, void *cc, void *rc) __asm__(#name); \
	int cobol_##name(__VA_ARGS__, void *cc, void *rc)

VERB(MQCONN, MQCHAR *manager, long_at hconn) { return mqi_conclude(mqi_connect(manager, hconn), cc, rc); }

VERB(MQCONNX, MQCHAR *manager, void *options, long_at hconn) {
	return mqi_conclude(mqi_connect_with(manager, options, hconn), cc, rc);
}

VERB(MQDISC, long_at hconn) { return mqi_conclude(mqi_disconnect(hconn), cc, rc); }

VERB(MQBEGIN, long_at hconn, void *options) { return mqi_conclude(mqi_begin(long_in(hconn), options), cc, rc); }

VERB(MQCMIT, long_at hconn) { return mqi_conclude(mqi_commit(long_in(hconn)), cc, rc); }

VERB(MQBACK, long_at hconn) { return mqi_conclude(mqi_back_out(long_in(hconn)), cc, rc); }

VERB(MQSTAT, long_at hconn, long_at type, void *status) {
	return mqi_conclude(mqi_status(long_in(hconn), long_in(type), status), cc, rc);
}

VERB(MQOPEN, long_at hconn, void *od, long_at options, long_at hobj) {
	return mqi_conclude(mqi_open(long_in(hconn), od, long_in(options), hobj), cc, rc);
}

VERB(MQCLOSE, long_at hconn, long_at hobj, long_at options) {
	return mqi_conclude(mqi_close(long_in(hconn), hobj, long_in(options)), cc, rc);
}

VERB(MQSUB, long_at hconn, void *sd, long_at hobj, long_at hsub) {
	return mqi_conclude(mqi_subscribe(long_in(hconn), sd, hobj, hsub), cc, rc);
}

VERB(MQSUBRQ, long_at hconn, long_at hsub, long_at action, void *options) {
	return mqi_conclude(mqi_request_publications(long_in(hconn), long_in(hsub), long_in(action), options), cc, rc);
}

VERB(MQPUT, long_at hconn, long_at hobj, void *md, void *pmo, long_at size, void *data) {
	return mqi_conclude(mqi_put(long_in(hconn), long_in(hobj), md, pmo, long_in(size), data), cc, rc);
}

VERB(MQPUT1, long_at hconn, void *od, void *md, void *pmo, long_at size, void *data) {
	return mqi_conclude(mqi_put_one(long_in(hconn), od, md, pmo, long_in(size), data), cc, rc);
}

VERB(MQGET, long_at hconn, long_at hobj, void *md, void *gmo, long_at room, void *data, long_at length) {
	return mqi_conclude(mqi_get(long_in(hconn), long_in(hobj), md, gmo, long_in(room), data, length), cc, rc);
}

VERB(MQINQ, long_at hconn, long_at hobj, long_at count, void *selectors, long_at n, void *integers, long_at size,
	MQCHAR *characters) {
	return mqi_conclude(mqi_inquire(long_in(hconn), long_in(hobj),
							(attributes){long_in(count), selectors, long_in(n), integers, long_in(size), characters}),
		cc, rc);
}

VERB(MQSET, long_at hconn, long_at hobj, long_at count, void *selectors, long_at n, void *integers, long_at size,
	MQCHAR *characters) {
	return mqi_conclude(mqi_set(long_in(hconn), long_in(hobj),
							(attributes){long_in(count), selectors, long_in(n), integers, long_in(size), characters}),
		cc, rc);
}

VERB(MQCB, long_at hconn, long_at operation, void *cbd, long_at hobj, void *md, void *gmo) {
	return mqi_conclude(mqi_callback(long_in(hconn), long_in(operation), cbd, long_in(hobj), md, gmo), cc, rc);
}

VERB(MQCTL, long_at hconn, long_at operation, void *options) {
	return mqi_conclude(mqi_control(long_in(hconn), long_in(operation), options), cc, rc);
}

VERB(MQCRTMH, long_at hconn, void *options, hmsg_at hmsg) {
	return mqi_conclude(mqi_create_handle(long_in(hconn), options, hmsg), cc, rc);
}

VERB(MQDLTMH, long_at hconn, hmsg_at hmsg, void *options) {
	return mqi_conclude(mqi_delete_handle(long_in(hconn), hmsg, options), cc, rc);
}

VERB(MQSETMP, long_at hconn, hmsg_at hmsg, void *options, void *name, void *pd, long_at type, long_at size,
	void *value) {
	return mqi_conclude(
		mqi_set_property(long_in(hconn), hmsg_in(hmsg), options, name, pd, long_in(type), long_in(size), value), cc,
		rc);
}

VERB(MQINQMP, long_at hconn, hmsg_at hmsg, void *options, void *name, void *pd, long_at type, long_at room, void *value,
	long_at length) {
	return mqi_conclude(
		mqi_inquire_property(long_in(hconn), hmsg_in(hmsg), options, name, pd, type, long_in(room), value, length), cc,
		rc);
}

VERB(MQDLTMP, long_at hconn, hmsg_at hmsg, void *options, void *name) {
	return mqi_conclude(mqi_delete_property(long_in(hconn), hmsg_in(hmsg), options, name), cc, rc);
}

VERB(MQBUFMH, long_at hconn, hmsg_at hmsg, void *options, void *md, long_at size, void *data, long_at length) {
	return mqi_conclude(
		mqi_buffer_to_handle(long_in(hconn), hmsg_in(hmsg), options, md, long_in(size), data, length), cc, rc);
}

VERB(MQMHBUF, long_at hconn, hmsg_at hmsg, void *options, void *name, void *md, long_at room, void *data,
	long_at length) {
	return mqi_conclude(
		mqi_handle_to_buffer(long_in(hconn), hmsg_in(hmsg), options, name, md, long_in(room), data, length), cc, rc);
}
