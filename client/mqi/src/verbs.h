// The verbs, each as a function that returns its outcome. exports.c gives them their names for C, and cobol.c
// for COBOL, from a library of its own.
#pragma once

#include "base.h"

// An item in a COBOL group may be at any address.
typedef MQLONG __attribute__((aligned(1))) loose_long;
typedef MQHMSG __attribute__((aligned(1))) loose_hmsg;

#pragma GCC visibility push(default)

// mqi_conclude writes an outcome where the program asked, and returns 0.
int mqi_conclude(outcome o, void *completion, void *reason);

outcome mqi_connect(const MQCHAR *manager, loose_long *hconn);
outcome mqi_connect_with(const MQCHAR *manager, void *options, loose_long *hconn);
outcome mqi_disconnect(loose_long *hconn);
outcome mqi_begin(MQHCONN hconn, const void *options);
outcome mqi_commit(MQHCONN hconn);
outcome mqi_back_out(MQHCONN hconn);
outcome mqi_status(MQHCONN hconn, MQLONG type, void *status);

outcome mqi_open(MQHCONN hconn, void *description, MQLONG options, loose_long *hobj);
outcome mqi_close(MQHCONN hconn, loose_long *hobj, MQLONG options);
outcome mqi_subscribe(MQHCONN hconn, void *description, loose_long *hobj, loose_long *hsub);
outcome mqi_request_publications(MQHCONN hconn, MQHOBJ hsub, MQLONG action, const void *options);

outcome mqi_put(MQHCONN hconn, MQHOBJ hobj, void *descriptor, void *options, MQLONG length, const void *data);
outcome mqi_put_one(MQHCONN hconn, void *description, void *descriptor, void *options, MQLONG length, const void *data);
outcome mqi_get(
	MQHCONN hconn, MQHOBJ hobj, void *descriptor, void *options, MQLONG room, void *data, loose_long *length);

// The arguments of MQINQ and MQSET.
typedef struct {
	MQLONG selector_count;
	const void *selectors;
	MQLONG integer_count;
	void *integers;
	MQLONG characters_length;
	MQCHAR *characters;
} attributes;

outcome mqi_inquire(MQHCONN hconn, MQHOBJ hobj, attributes a);
outcome mqi_set(MQHCONN hconn, MQHOBJ hobj, attributes a);

outcome mqi_callback(
	MQHCONN hconn, MQLONG operation, const void *description, MQHOBJ hobj, const void *descriptor, const void *options);
outcome mqi_control(MQHCONN hconn, MQLONG operation, const void *options);

outcome mqi_create_handle(MQHCONN hconn, const void *options, loose_hmsg *hmsg);
outcome mqi_delete_handle(MQHCONN hconn, loose_hmsg *hmsg, const void *options);
outcome mqi_set_property(MQHCONN hconn, MQHMSG hmsg, const void *options, const void *name, const void *description,
	MQLONG type, MQLONG length, const void *value);
outcome mqi_inquire_property(MQHCONN hconn, MQHMSG hmsg, void *options, const void *name, void *description,
	loose_long *type, MQLONG room, void *value, loose_long *length);
outcome mqi_delete_property(MQHCONN hconn, MQHMSG hmsg, const void *options, const void *name);
outcome mqi_buffer_to_handle(
	MQHCONN hconn, MQHMSG hmsg, const void *options, void *descriptor, MQLONG size, void *data, loose_long *length);
outcome mqi_handle_to_buffer(MQHCONN hconn, MQHMSG hmsg, const void *options, const void *name, void *descriptor,
	MQLONG room, void *data, loose_long *length);

#pragma GCC visibility pop
