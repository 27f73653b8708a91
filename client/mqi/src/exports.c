// The verbs under their names for C.
#pragma GCC visibility push(default)
#include <cmqc.h>
#pragma GCC visibility pop

#include "verbs.h"

void MQCONN(PMQCHAR manager, PMQHCONN hconn, PMQLONG cc, PMQLONG rc) {
	mqi_conclude(mqi_connect(manager, hconn), cc, rc);
}

void MQCONNX(PMQCHAR manager, PMQCNO options, PMQHCONN hconn, PMQLONG cc, PMQLONG rc) {
	mqi_conclude(mqi_connect_with(manager, options, hconn), cc, rc);
}

void MQDISC(PMQHCONN hconn, PMQLONG cc, PMQLONG rc) { mqi_conclude(mqi_disconnect(hconn), cc, rc); }

void MQBEGIN(MQHCONN hconn, PMQVOID options, PMQLONG cc, PMQLONG rc) {
	mqi_conclude(mqi_begin(hconn, options), cc, rc);
}

void MQCMIT(MQHCONN hconn, PMQLONG cc, PMQLONG rc) { mqi_conclude(mqi_commit(hconn), cc, rc); }

void MQBACK(MQHCONN hconn, PMQLONG cc, PMQLONG rc) { mqi_conclude(mqi_back_out(hconn), cc, rc); }

void MQSTAT(MQHCONN hconn, MQLONG type, PMQVOID status, PMQLONG cc, PMQLONG rc) {
	mqi_conclude(mqi_status(hconn, type, status), cc, rc);
}

void MQOPEN(MQHCONN hconn, PMQVOID od, MQLONG options, PMQHOBJ hobj, PMQLONG cc, PMQLONG rc) {
	mqi_conclude(mqi_open(hconn, od, options, hobj), cc, rc);
}

void MQCLOSE(MQHCONN hconn, PMQHOBJ hobj, MQLONG options, PMQLONG cc, PMQLONG rc) {
	mqi_conclude(mqi_close(hconn, hobj, options), cc, rc);
}

void MQSUB(MQHCONN hconn, PMQVOID sd, PMQHOBJ hobj, PMQHOBJ hsub, PMQLONG cc, PMQLONG rc) {
	mqi_conclude(mqi_subscribe(hconn, sd, hobj, hsub), cc, rc);
}

void MQSUBRQ(MQHCONN hconn, MQHOBJ hsub, MQLONG action, PMQVOID options, PMQLONG cc, PMQLONG rc) {
	mqi_conclude(mqi_request_publications(hconn, hsub, action, options), cc, rc);
}

void MQPUT(MQHCONN hconn, MQHOBJ hobj, PMQVOID md, PMQVOID pmo, MQLONG size, PMQVOID data, PMQLONG cc, PMQLONG rc) {
	mqi_conclude(mqi_put(hconn, hobj, md, pmo, size, data), cc, rc);
}

void MQPUT1(MQHCONN hconn, PMQVOID od, PMQVOID md, PMQVOID pmo, MQLONG size, PMQVOID data, PMQLONG cc, PMQLONG rc) {
	mqi_conclude(mqi_put_one(hconn, od, md, pmo, size, data), cc, rc);
}

void MQGET(MQHCONN hconn, MQHOBJ hobj, PMQVOID md, PMQVOID gmo, MQLONG room, PMQVOID data, PMQLONG length, PMQLONG cc,
	PMQLONG rc) {
	mqi_conclude(mqi_get(hconn, hobj, md, gmo, room, data, length), cc, rc);
}

void MQINQ(MQHCONN hconn, MQHOBJ hobj, MQLONG count, PMQLONG selectors, MQLONG n, PMQLONG integers, MQLONG size,
	PMQCHAR characters, PMQLONG cc, PMQLONG rc) {
	mqi_conclude(mqi_inquire(hconn, hobj, (attributes){count, selectors, n, integers, size, characters}), cc, rc);
}

void MQSET(MQHCONN hconn, MQHOBJ hobj, MQLONG count, PMQLONG selectors, MQLONG n, PMQLONG integers, MQLONG size,
	PMQCHAR characters, PMQLONG cc, PMQLONG rc) {
	mqi_conclude(mqi_set(hconn, hobj, (attributes){count, selectors, n, integers, size, characters}), cc, rc);
}

void MQCB(MQHCONN hconn, MQLONG operation, PMQVOID cbd, MQHOBJ hobj, PMQVOID md, PMQVOID gmo, PMQLONG cc, PMQLONG rc) {
	mqi_conclude(mqi_callback(hconn, operation, cbd, hobj, md, gmo), cc, rc);
}

void MQCTL(MQHCONN hconn, MQLONG operation, PMQVOID options, PMQLONG cc, PMQLONG rc) {
	mqi_conclude(mqi_control(hconn, operation, options), cc, rc);
}

void MQCRTMH(MQHCONN hconn, PMQVOID options, PMQHMSG hmsg, PMQLONG cc, PMQLONG rc) {
	mqi_conclude(mqi_create_handle(hconn, options, hmsg), cc, rc);
}

void MQDLTMH(MQHCONN hconn, PMQHMSG hmsg, PMQVOID options, PMQLONG cc, PMQLONG rc) {
	mqi_conclude(mqi_delete_handle(hconn, hmsg, options), cc, rc);
}

void MQSETMP(MQHCONN hconn, MQHMSG hmsg, PMQVOID options, PMQVOID name, PMQVOID pd, MQLONG type, MQLONG size,
	PMQVOID value, PMQLONG cc, PMQLONG rc) {
	mqi_conclude(mqi_set_property(hconn, hmsg, options, name, pd, type, size, value), cc, rc);
}

void MQINQMP(MQHCONN hconn, MQHMSG hmsg, PMQVOID options, PMQVOID name, PMQVOID pd, PMQLONG type, MQLONG room,
	PMQVOID value, PMQLONG length, PMQLONG cc, PMQLONG rc) {
	mqi_conclude(mqi_inquire_property(hconn, hmsg, options, name, pd, type, room, value, length), cc, rc);
}

void MQDLTMP(MQHCONN hconn, MQHMSG hmsg, PMQVOID options, PMQVOID name, PMQLONG cc, PMQLONG rc) {
	mqi_conclude(mqi_delete_property(hconn, hmsg, options, name), cc, rc);
}

void MQBUFMH(MQHCONN hconn, MQHMSG hmsg, PMQVOID options, PMQVOID md, MQLONG size, PMQVOID data, PMQLONG length,
	PMQLONG cc, PMQLONG rc) {
	mqi_conclude(mqi_buffer_to_handle(hconn, hmsg, options, md, size, data, length), cc, rc);
}

void MQMHBUF(MQHCONN hconn, MQHMSG hmsg, PMQVOID options, PMQVOID name, PMQVOID md, MQLONG room, PMQVOID data,
	PMQLONG length, PMQLONG cc, PMQLONG rc) {
	mqi_conclude(mqi_handle_to_buffer(hconn, hmsg, options, name, md, room, data, length), cc, rc);
}
