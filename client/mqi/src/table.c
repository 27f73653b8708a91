#include "table.h"

enum { SLOT_BITS = 16, MAX_USES = 0x7fff };

outcome table_add(table *t, void *item, MQLONG *handle) {
	size_t at = t->lowest_free;
	while (at < t->count && t->slots[at].item != NULL) {
		at++;
	}
	if (at == MAX_HANDLES) {
		return explain(MQRC_HANDLE_NOT_AVAILABLE, "%d handles are open, which is the limit: close some", MAX_HANDLES);
	}
	if (at == t->count) {
		slot *grown = realloc(t->slots, (at + 1) * sizeof(slot));
		if (grown == NULL) {
			return MQRC_STORAGE_NOT_AVAILABLE;
		}
		grown[at].uses = 0;
		t->slots = grown;
		t->count++;
	}
	slot *s = &t->slots[at];
	s->item = item;
	s->uses = (uint16_t)(s->uses % MAX_USES + 1);
	t->lowest_free = at + 1;
	*handle = s->uses << SLOT_BITS | (MQLONG)at;
	return 0;
}

void *table_find(const table *t, MQINT64 handle) {
	size_t at = (size_t)(handle & MAX_HANDLES);
	return handle > 0 && at < t->count && t->slots[at].uses == handle >> SLOT_BITS ? t->slots[at].item : NULL;
}

void table_remove(table *t, MQLONG handle) {
	size_t at = (size_t)(handle & MAX_HANDLES);
	t->slots[at].item = NULL;
	t->lowest_free = least(t->lowest_free, at);
}
