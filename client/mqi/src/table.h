// A table gives out handles. One that has been given back is not valid again until its slot has been
// used 32,767 more times, so a stale handle is refused.
#pragma once

#include "base.h"

typedef struct {
	void *item; // NULL if the slot is free
	uint16_t uses;
} slot;

typedef struct {
	slot *slots;
	size_t count;
	size_t lowest_free; // no slot before it is
} table;

enum { MAX_HANDLES = 0xffff };

outcome table_add(table *t, void *item, MQLONG *handle);

// table_find returns NULL for a handle that is not in t.
void *table_find(const table *t, MQINT64 handle);

void table_remove(table *t, MQLONG handle);

// EACH visits a table's items. The one in hand may be removed.
#define EACH(type, name, t)                    \
	for (size_t i_ = 0; i_ < (t)->count; i_++) \
		for (type *name = (t)->slots[i_].item; name != NULL; name = NULL)
