// A link is one socket to a manager, and the frames on it. One thread uses it at a time.
#pragma once

#include <pthread.h>

#include "tls.h"
#include "wire.h"

// The library's one lock. It guards the tables of handles, who has each connection, and each socket's number,
// so that a child can close them all after a fork. It is never held while waiting.
extern pthread_mutex_t library_lock;

typedef struct {
	int socket; // -1 when the link is broken
	tls *tls;
	bool expects_heartbeats;
	buffer out, sealed, in;
	size_t taken; // of in

	// From the Welcome.
	uint64_t features;
	buffer manager;
	buffer ticket;

	uint64_t last_request;
	uint64_t last_number; // of what can be recalled
} manager_link;

// A frame's fields are valid until the link is next used.
typedef struct {
	frame_kind kind;
	uint64_t request;
	reader fields;
} frame;

// link_dial tries each of the target's addresses once.
outcome link_dial(manager_link *l, target *t);

// link_break closes the socket, and returns MQRC_CONNECTION_BROKEN.
outcome link_break(manager_link *l);

void link_free(manager_link *l);

// link_flush sends what has been written to out.
outcome link_flush(manager_link *l);

// link_take_frame takes the next out of what has come, if it is whole.
outcome link_take_frame(manager_link *l, frame *f, bool *whole);

// link_read flushes, and waits for a frame. At the deadline, or when alarm is not -1 and can be read,
// it returns MQRC_NO_MSG_AVAILABLE.
outcome link_read(manager_link *l, int64_t deadline, int alarm, frame *f);
