// Where a program's manager is, and what to tell it.
#pragma once

#include "base.h"

// A route is a client's channel.
typedef struct {
	buffer channel;
	buffer addresses; // HOST(PORT), between commas
	bool secure;
	buffer peer; // what the subject of the manager's certificate must have
} route;

enum { MAX_ROUTES = 16 };

typedef struct {
	buffer manager;   // the name that must answer, or empty for any
	buffer directory; // of a manager on this machine, if there are no routes
	route routes[MAX_ROUTES];
	size_t route_count;
	MQCHAR28 program;
	buffer user, password;
	buffer repository; // a PEM file, less its ".pem"
	bool reconnects;
} target;

// target_find takes the caller's MQCNO too, since offsets count from that.
outcome target_find(target *t, span manager, const MQCNO *options, const void *callers);

// target_in_table chooses a channel from a JSON channel table.
outcome target_in_table(target *t, span table, span manager);

// target_is_same reports whether two lead to the same place, as the same user.
bool target_is_same(const target *a, const target *b);

void target_free(target *t);
