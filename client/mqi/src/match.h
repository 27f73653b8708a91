// Which messages a get will take: its match options and its handle's selector, as the manager takes them.
#pragma once

#include "object.h"

typedef struct {
	selection selection;
	// A MsgId may be the manager's or a program's own. The first is in an index, so it is tried first.
	bool has_second;
	selection second;
	uint8_t id[ID_SIZE];
	uint8_t correl_id[ID_SIZE];
	buffer where, second_where;
} match;

// match_make takes the group that a get in logical order is in.
outcome match_make(match *m, const connection *c, const object *o, const MQMD *md, const MQGMO *gmo, const group *in);
void match_free(match *m);

// widest returns the selection that takes every message that matches.
static inline const selection *widest(const match *m) { return m->has_second ? &m->second : &m->selection; }

// A SCOPED_MATCH is freed when its block ends.
#define SCOPED_MATCH __attribute__((cleanup(match_free)))

// issue_token gives the message in hand one, by which MQMO_MATCH_MSG_TOKEN will find it.
void issue_token(connection *c, MQBYTE16 token);
