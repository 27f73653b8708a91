// A list of properties that owns their text.
#pragma once

#include "wire.h"

typedef struct {
	property *items;
	size_t count;
	size_t bytes;   // of names and values
	bool flattened; // they came from an MQRFH2 that they could not make again
} properties;

// properties_add allows a name twice, as an MQRFH2 does. properties_set replaces it.
outcome properties_add(properties *list, property p);
outcome properties_set(properties *list, property p);

// properties_find returns the index of the first from some index on that a pattern matches, or the count.
// A pattern is a name, and may end in %.
size_t properties_find(const properties *list, span pattern, size_t from);

void properties_remove(properties *list, size_t at);
void properties_free(properties *list);

// A SCOPED_LIST is freed when its block ends.
#define SCOPED_LIST __attribute__((cleanup(properties_free)))

// plain_name drops the "usr." that a program's own properties may be given.
span plain_name(span name);
