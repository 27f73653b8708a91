#include "handle.h"

#include "charset.h"
#include "connection.h"
#include "rfh2.h"
#include "structure.h"
#include "value.h"
#include "verbs.h"

enum { MAX_NAME = 4095 };

typedef struct {
	MQLONG handle;
	MQHCONN hconn;
	properties list;
	size_t next;      // where MQIMPO_INQ_NEXT looks from
	bool on_property; // the one before next
	buffer pattern;   // that the cursor is for
} message_handle;

// The table, and all that is in it, is under the library's lock.
static table handles;

static void unlock(const int *unused) {
	(void)unused;
	pthread_mutex_unlock(&library_lock);
}

#define LOCKED __attribute__((cleanup(unlock))) int locked_ = pthread_mutex_lock(&library_lock)

static outcome find(MQHCONN hconn, MQHMSG hmsg, message_handle **found) {
	*found = table_find(&handles, hmsg);
	return *found != NULL && ((*found)->hconn == hconn || (*found)->hconn == MQHC_UNASSOCIATED_HCONN) ? 0
																									  : MQRC_HMSG_ERROR;
}

static outcome check_connection(MQHCONN hconn) {
	return hconn == MQHC_UNASSOCIATED_HCONN || connection_exists(hconn) ? 0 : MQRC_HCONN_ERROR;
}

// FIND declares h, and holds the lock to the end of the block.
#define FIND(h, hconn, hmsg)      \
	TRY(check_connection(hconn)); \
	LOCKED;                       \
	message_handle *h = NULL;     \
	TRY(find(hconn, hmsg, &h))

static void discard(message_handle *h) {
	table_remove(&handles, h->handle);
	properties_free(&h->list);
	buffer_free(&h->pattern);
	free(h);
}

void handles_delete(MQHCONN hconn) {
	LOCKED;
	EACH(message_handle, h, &handles) {
		if (h->hconn == hconn) {
			discard(h);
		}
	}
}

static outcome set_all(properties *list, const properties *from) {
	for (size_t i = 0; i < from->count; i++) {
		TRY(properties_set(list, from->items[i]));
	}
	return 0;
}

outcome handle_read(MQHCONN hconn, MQHMSG hmsg, properties *list) {
	FIND(h, hconn, hmsg);
	return list == NULL ? 0 : set_all(list, &h->list);
}

outcome handle_write(MQHCONN hconn, MQHMSG hmsg, const message *m) {
	FIND(h, hconn, hmsg);
	properties_free(&h->list);
	h->next = 0;
	h->on_property = false;
	for (size_t i = 0; i < m->property_count; i++) {
		TRY(properties_add(&h->list, m->properties[i]));
	}
	if (m->header.topic.length > 0) {
		// A message that is at the limit of its own properties goes without.
		(void)properties_set(&h->list, (property){text("MQTopicString"), m->header.topic, TEXT_VALUE});
	}
	return 0;
}

outcome mqi_create_handle(MQHCONN hconn, const void *options, loose_hmsg *hmsg) {
	TRY(check_connection(hconn));
	MQCMHO cmho = {MQCMHO_DEFAULT};
	TRY(copy_in(&CMHO, options, &cmho));
	if ((cmho.Options & ~(MQCMHO_VALIDATE | MQCMHO_NO_VALIDATION)) || several(cmho.Options)) {
		return MQRC_OPTIONS_ERROR;
	}
	if (hmsg == NULL) {
		return MQRC_HMSG_ERROR;
	}
	message_handle *h = calloc(1, sizeof(message_handle));
	if (h == NULL) {
		return MQRC_STORAGE_NOT_AVAILABLE;
	}
	h->hconn = hconn;
	LOCKED;
	outcome o = table_add(&handles, h, &h->handle);
	if (o != 0) {
		free(h);
		return o;
	}
	*hmsg = h->handle;
	return 0;
}

outcome mqi_delete_handle(MQHCONN hconn, loose_hmsg *hmsg, const void *options) {
	if (hmsg == NULL) {
		return MQRC_HMSG_ERROR;
	}
	FIND(h, hconn, *hmsg);
	MQDMHO dmho = {MQDMHO_DEFAULT};
	TRY(copy_in(&DMHO, options, &dmho));
	if (dmho.Options != MQDMHO_NONE) {
		return MQRC_OPTIONS_ERROR;
	}
	discard(h);
	*hmsg = MQHM_UNUSABLE_HMSG;
	return 0;
}

static outcome read_name(const void *callers, span *name) {
	MQCHARV field;
	if (callers == NULL) {
		return MQRC_PROPERTY_NAME_ERROR;
	}
	memcpy(&field, callers, sizeof(field));
	TRY(string_in(callers, &field, MQRC_PROPERTY_NAME_ERROR, name));
	if (name->length == 0 || name->length > MAX_NAME) {
		return MQRC_PROPERTY_NAME_LENGTH_ERR;
	}
	if (begins(*name, "Root.MQMD.")) {
		return explain(MQRC_PROPERTY_NAME_ERROR, "a descriptor's fields are not properties here: use the MQMD");
	}
	return is_utf8(*name) ? 0 : MQRC_PROPERTY_NAME_ERROR;
}

static outcome text_of(buffer *written, value_type type, MQLONG length, const void *value, form given) {
	bool is_terminated = length == MQVL_NULL_TERMINATED && type == TEXT_VALUE;
	TRY(check_buffer(value, is_terminated ? 1 : length));
	span memory = span_of(value, is_terminated ? strnlen(value, MAX_PROPERTY_BYTES + 1) : (size_t)length);
	if (memory.length > MAX_PROPERTY_BYTES) {
		return explain(MQRC_PROPERTIES_TOO_BIG, "a message's properties may have %d bytes in all", MAX_PROPERTY_BYTES);
	}
	return type == TEXT_VALUE ? convert(written, memory, given, NATIVE_FORM) : value_to_text(written, type, memory);
}

outcome mqi_set_property(MQHCONN hconn, MQHMSG hmsg, const void *options, const void *name, const void *description,
	MQLONG type, MQLONG length, const void *value) {
	FIND(h, hconn, hmsg);
	MQSMPO smpo = {MQSMPO_DEFAULT};
	MQPD pd = {MQPD_DEFAULT};
	property p = {0};
	TRY(copy_in(&SMPO, options, &smpo));
	TRY(copy_in(&PD, description, &pd));
	TRY(read_name(name, &p.name));
	if (smpo.Options != MQSMPO_SET_FIRST && smpo.Options != MQSMPO_APPEND_PROPERTY) {
		bool is_ibms = smpo.Options == MQSMPO_SET_PROP_UNDER_CURSOR || smpo.Options == MQSMPO_SET_PROP_AFTER_CURSOR ||
					   smpo.Options == MQSMPO_SET_PROP_BEFORE_CURSOR;
		return is_ibms ? MQRC_FUNCTION_NOT_SUPPORTED : MQRC_OPTIONS_ERROR;
	}
	if (contains(p.name, "%")) {
		return MQRC_PROPERTY_NAME_ERROR;
	}
	if (!value_type_of(type, &p.type)) {
		return MQRC_PROPERTY_TYPE_ERROR;
	}
	SCOPED buffer written = {0};
	TRY(text_of(&written, p.type, length, value, form_of(smpo.ValueCCSID, smpo.ValueEncoding)));
	p.name = plain_name(p.name);
	p.value = content(&written);
	return smpo.Options == MQSMPO_APPEND_PROPERTY ? properties_add(&h->list, p) : properties_set(&h->list, p);
}

static outcome move_cursor(message_handle *h, span pattern, MQLONG options) {
	if (options & MQIMPO_INQ_PROP_UNDER_CURSOR) {
		return h->on_property ? 0 : MQRC_PROPERTY_NOT_AVAILABLE;
	}
	bool goes_on = (options & MQIMPO_INQ_NEXT) && equal(pattern, content(&h->pattern));
	size_t at = properties_find(&h->list, pattern, goes_on ? h->next : 0);
	buffer_clear(&h->pattern);
	append(&h->pattern, pattern);
	h->on_property = at < h->list.count;
	h->next = at + h->on_property;
	return h->on_property ? 0 : MQRC_PROPERTY_NOT_AVAILABLE;
}

static outcome memory_of(buffer *memory, const property *p, MQIMPO *impo, loose_long *type) {
	value_type wanted = p->type;
	if ((impo->Options & MQIMPO_CONVERT_TYPE) && *type != MQTYPE_AS_SET && !value_type_of(*type, &wanted)) {
		return MQRC_PROPERTY_TYPE_ERROR;
	}
	if (!may_convert(p->type, wanted)) {
		return MQRC_PROP_CONV_NOT_SUPPORTED;
	}
	*type = mq_type_of(wanted);
	form to = NATIVE_FORM;
	if (wanted == TEXT_VALUE && (impo->Options & MQIMPO_CONVERT_VALUE)) {
		to = form_of(impo->RequestedCCSID, impo->RequestedEncoding);
	}
	impo->ReturnedCCSID = to.ccsid;
	impo->ReturnedEncoding = to.encoding;
	return wanted == TEXT_VALUE ? convert(memory, p->value, NATIVE_FORM, to)
								: value_from_text(memory, wanted, p->value);
}

outcome mqi_inquire_property(MQHCONN hconn, MQHMSG hmsg, void *options, const void *name, void *description,
	loose_long *type, MQLONG room, void *value, loose_long *length) {
	enum { MOVES = MQIMPO_INQ_NEXT | MQIMPO_INQ_PROP_UNDER_CURSOR };
	FIND(h, hconn, hmsg);
	MQIMPO impo = {MQIMPO_DEFAULT};
	span pattern;
	TRY(copy_in(&IMPO, options, &impo));
	TRY(read_name(name, &pattern));
	TRY(check_buffer(value, room));
	if ((impo.Options & ~(MOVES | MQIMPO_CONVERT_TYPE | MQIMPO_CONVERT_VALUE | MQIMPO_QUERY_LENGTH)) ||
		several(impo.Options & MOVES)) {
		return MQRC_OPTIONS_ERROR;
	}
	if (description == NULL || type == NULL || length == NULL) {
		return description == NULL ? MQRC_PD_ERROR : type == NULL ? MQRC_PROPERTY_TYPE_ERROR : MQRC_DATA_LENGTH_ERROR;
	}
	TRY(move_cursor(h, pattern, impo.Options));
	const property *p = &h->list.items[h->next - 1];
	SCOPED buffer memory = {0};
	TRY(memory_of(&memory, p, &impo, type));
	*length = (MQLONG)memory.length;
	bool name_fits = string_out(options, &impo.ReturnedName, p->name);
	copy_out(&IMPO, options, &impo);
	copy_out(&PD, description, &(MQPD){MQPD_DEFAULT});
	if (impo.Options & MQIMPO_QUERY_LENGTH) {
		return 0;
	}
	fill(value, least(memory.length, (size_t)room), content(&memory), 0);
	return !name_fits ? MQRC_PROPERTY_NAME_TOO_BIG : *length > room ? MQRC_PROPERTY_VALUE_TOO_BIG : 0;
}

static void remove_at(message_handle *h, size_t at) {
	properties_remove(&h->list, at);
	h->on_property &= at + 1 != h->next;
	h->next -= at < h->next;
}

outcome mqi_delete_property(MQHCONN hconn, MQHMSG hmsg, const void *options, const void *name) {
	FIND(h, hconn, hmsg);
	MQDMPO dmpo = {MQDMPO_DEFAULT};
	span pattern;
	TRY(copy_in(&DMPO, options, &dmpo));
	TRY(read_name(name, &pattern));
	if (dmpo.Options & ~MQDMPO_DEL_PROP_UNDER_CURSOR) {
		return MQRC_OPTIONS_ERROR;
	}
	if (contains(pattern, "%")) {
		return MQRC_PROPERTY_NAME_ERROR;
	}
	size_t at = dmpo.Options == MQDMPO_DEL_FIRST ? properties_find(&h->list, pattern, 0)
				: h->on_property                 ? h->next - 1
												 : h->list.count;
	if (at == h->list.count) {
		return WARNING(MQRC_PROPERTY_NOT_AVAILABLE);
	}
	remove_at(h, at);
	return 0;
}

outcome mqi_buffer_to_handle(
	MQHCONN hconn, MQHMSG hmsg, const void *options, void *descriptor, MQLONG size, void *data, loose_long *length) {
	FIND(h, hconn, hmsg);
	MQBMHO bmho = {MQBMHO_DEFAULT};
	MQMD md = {MQMD_DEFAULT};
	TRY(copy_in(&BMHO, options, &bmho));
	TRY(copy_in(&MD, descriptor, &md));
	TRY(check_buffer(data, size));
	if ((bmho.Options & ~MQBMHO_DELETE_PROPERTIES) || length == NULL) {
		return length == NULL ? MQRC_DATA_LENGTH_ERROR : MQRC_OPTIONS_ERROR;
	}
	SCOPED_LIST properties found = {0};
	span rest = span_of(data, (size_t)size);
	TRY(rfh2_take(&found, &md, &rest));
	TRY(set_all(&h->list, &found));
	*length = size;
	if (bmho.Options & MQBMHO_DELETE_PROPERTIES) {
		fill(data, rest.length, rest, 0);
		*length = (MQLONG)rest.length;
		copy_out(&MD, descriptor, &md);
	}
	return 0;
}

outcome mqi_handle_to_buffer(MQHCONN hconn, MQHMSG hmsg, const void *options, const void *name, void *descriptor,
	MQLONG room, void *data, loose_long *length) {
	FIND(h, hconn, hmsg);
	MQMHBO mhbo = {MQMHBO_DEFAULT};
	MQMD md = {MQMD_DEFAULT};
	span pattern;
	TRY(copy_in(&MHBO, options, &mhbo));
	TRY(copy_in(&MD, descriptor, &md));
	TRY(read_name(name, &pattern));
	TRY(check_buffer(data, room));
	if ((mhbo.Options & ~MQMHBO_DELETE_PROPERTIES) != MQMHBO_PROPERTIES_IN_MQRFH2 || length == NULL) {
		return length == NULL ? MQRC_DATA_LENGTH_ERROR : MQRC_OPTIONS_ERROR;
	}
	SCOPED_LIST properties chosen = {0};
	for (size_t at = 0; (at = properties_find(&h->list, pattern, at)) < h->list.count; at++) {
		TRY(properties_add(&chosen, h->list.items[at]));
	}
	SCOPED buffer written = {0};
	rfh2_write(&written, chosen.items, chosen.count, &md);
	TRY(buffer_outcome(&written));
	*length = (MQLONG)written.length;
	if (*length == 0 || *length > room) {
		return *length == 0 ? MQRC_PROPERTY_NOT_AVAILABLE : MQRC_PROPERTY_VALUE_TOO_BIG;
	}
	fill(data, written.length, content(&written), 0);
	copy_out(&MD, descriptor, &md);
	size_t at = 0;
	while ((mhbo.Options & MQMHBO_DELETE_PROPERTIES) && (at = properties_find(&h->list, pattern, at)) < h->list.count) {
		remove_at(h, at);
	}
	return 0;
}
