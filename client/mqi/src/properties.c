#include "properties.h"

span plain_name(span name) {
	span rest = after(name, strlen("usr."));
	return begins(name, "usr.") && !contains(rest, ".") ? rest : name;
}

static size_t size_of(property p) { return p.name.length + p.value.length; }

// make_copy refuses a property that would take a list past its limits, when it has given up some bytes.
static outcome make_copy(const properties *list, size_t count, size_t given_up, property *p) {
	if (count > MAX_PROPERTIES || list->bytes - given_up + size_of(*p) > MAX_PROPERTY_BYTES) {
		return explain(MQRC_PROPERTIES_TOO_BIG, "a message may have %d properties, of %d bytes in all", MAX_PROPERTIES,
			MAX_PROPERTY_BYTES);
	}
	uint8_t *memory = malloc(size_of(*p) + 1);
	if (memory == NULL) {
		return MQRC_STORAGE_NOT_AVAILABLE;
	}
	fill(memory, p->name.length, p->name, 0);
	fill(memory + p->name.length, p->value.length, p->value, 0);
	p->name.data = memory;
	p->value.data = memory + p->name.length;
	return 0;
}

outcome properties_add(properties *list, property p) {
	property *grown = realloc(list->items, (list->count + 1) * sizeof(property));
	if (grown == NULL) {
		return MQRC_STORAGE_NOT_AVAILABLE;
	}
	list->items = grown;
	TRY(make_copy(list, list->count + 1, 0, &p));
	list->items[list->count++] = p;
	list->bytes += size_of(p);
	return 0;
}

outcome properties_set(properties *list, property p) {
	for (size_t i = 0; i < list->count; i++) {
		property old = list->items[i];
		if (equal(old.name, p.name)) {
			TRY(make_copy(list, list->count, size_of(old), &p));
			list->bytes = list->bytes - size_of(old) + size_of(p);
			list->items[i] = p;
			free((void *)old.name.data);
			return 0;
		}
	}
	return properties_add(list, p);
}

static bool matches(span name, span pattern) {
	if (is(pattern, "usr.%")) {
		return !contains(name, ".");
	}
	pattern = plain_name(pattern);
	if (pattern.length > 0 && pattern.data[pattern.length - 1] == '%') {
		return equal(first(name, pattern.length - 1), first(pattern, pattern.length - 1));
	}
	return equal(name, pattern);
}

size_t properties_find(const properties *list, span pattern, size_t from) {
	while (from < list->count && !matches(list->items[from].name, pattern)) {
		from++;
	}
	return least(from, list->count);
}

void properties_remove(properties *list, size_t at) {
	list->bytes -= size_of(list->items[at]);
	free((void *)list->items[at].name.data);
	list->count--;
	memmove(&list->items[at], &list->items[at + 1], (list->count - at) * sizeof(property));
}

void properties_free(properties *list) {
	while (list->count > 0) {
		properties_remove(list, list->count - 1);
	}
	free(list->items);
	list->items = NULL;
}
