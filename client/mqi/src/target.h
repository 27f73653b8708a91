// Where a program's manager is, and what to tell it.
#pragma once

#include "base.h"

typedef struct {
	buffer manager;   // the name that must answer, or empty for any
	buffer directory; // of a manager on this machine
	buffer addresses; // otherwise HOST(PORT), between commas
	buffer channel;
	MQCHAR28 program;
	buffer user, password;
	bool secure;
	buffer repository; // a PEM file, less its ".pem"
	buffer peer;       // what the subject of the manager's certificate must have
	bool reconnects;
} target;

// target_find takes the caller's MQCNO too, since offsets count from that.
outcome target_find(target *t, span manager, const MQCNO *options, const void *callers);

// target_in_table chooses a channel from a JSON channel table.
outcome target_in_table(target *t, span table, span manager);

void target_free(target *t);
