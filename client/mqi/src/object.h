// An object is what an MQHOBJ stands for: a queue, a topic, a subscription or the manager.
#pragma once

#include "connection.h"

// A group is where puts or gets in logical order have come to.
typedef struct {
	MQBYTE24 id;
	MQLONG seq; // of the last message, or 0 between groups
} group;

typedef struct {
	uint64_t after; // the last message's tag
	int64_t after_type;
	bool on_message;
	bool spent; // a kernel queue gives no place to go on from
	uint8_t id[ID_SIZE];
	buffer selection; // as it was encoded for the page
	buffer page;      // deliveries that have come ahead of need, each behind its length
	size_t taken;     // of the page
	group group;
} cursor;

typedef struct {
	callback callback;
	MQMD descriptor;
	MQGMO options;
	int64_t quiet_since;
	uint64_t watch; // the stream by which it last waited
	bool of_kernel;
	bool inhibited;
	bool has_consumed; // since it was last told that there is no message
} consumer;

typedef struct {
	MQHOBJ handle;
	MQLONG type;
	MQLONG options;
	buffer address;
	buffer selector;

	// What the manager was asked, which is asked again on a new link.
	uint8_t access;
	buffer source, as, where;
	bool durable;

	uint64_t request; // of the manager's handle, or 0 if there is none
	outcome ended;    // why the manager has taken that away

	// A kernel queue's message that did not fit is held for the next get, since it could go back only at the tail.
	uint64_t parked_stream;
	buffer parked;

	cursor cursor;
	group putting, getting;
	bool has_context;
	MQMD context; // of the last message got
	consumer *consumer;
} object;

// object_find refuses a handle that is not open with any of some options.
outcome object_find(connection *c, MQHOBJ handle, MQLONG options, outcome otherwise, object **found);

outcome object_add(connection *c, MQLONG type, MQLONG options, object **added);

// object_open asks the manager for its handle.
outcome object_open(connection *c, object *o);

// object_discard closes o without waiting, and frees it. It returns the Close's request, or 0.
uint64_t object_discard(connection *c, object *o);

// object_ends reports whether a Done takes away one of the manager's handles, and notes that.
bool object_ends(connection *c, frame *done);

outcome objects_reopen(connection *c);

// objects_close is object_discard for all. It returns the last request, or 0.
uint64_t objects_close(connection *c);

// address_of appends that of what an MQOD names.
outcome address_of(connection *c, const MQOD *od, const void *callers, buffer *address);

// topic_of appends the address that a topic object and a string make together.
outcome topic_of(connection *c, span topic_object, span string, buffer *address);

// A resolved name is what an MQOD, MQPMO or MQGMO is told of an address.
void resolve_names(const connection *c, span address, MQCHAR48 queue, MQCHAR48 manager);

// describe_queue has the manager say what a queue is, as JSON.
outcome describe_queue(connection *c, span address, buffer *description);

// SUBSCRIPTION is the type of what MQSUB returns as its Hsub.
enum { SUBSCRIPTION = -1 };

#define TOPIC_PREFIX "topic="
#define SUBSCRIPTION_PREFIX "subscription="

enum { ANY_INPUT = MQOO_INPUT_AS_Q_DEF | MQOO_INPUT_SHARED | MQOO_INPUT_EXCLUSIVE };
