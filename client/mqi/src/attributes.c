// MQINQ and MQSET, by the manager's commands.
#include "charset.h"
#include "json.h"
#include "object.h"
#include "structure.h"
#include "verbs.h"

enum { MAX_SELECTORS = 256, COMMAND_LEVEL = 940 };

typedef struct {
	const char *word;
	MQLONG value;
} choice;

// An attribute is a key of the manager's description of an object, or else a constant.
typedef struct {
	MQLONG selector;
	const char *key;
	MQLONG otherwise;      // an integer's value if the key is absent, or the length of text
	const choice *choices; // which end with no word
	bool settable;
} attribute;

static const choice yes_is_1[] = {{"true", 1}, {"false", 0}, {0}};
static const choice queue_types[] = {{"local", MQQT_LOCAL}, {"kernel", MQQT_LOCAL}, {"remote", MQQT_REMOTE},
	{"alias", MQQT_ALIAS}, {"model", MQQT_MODEL}, {0}};
static const choice usages[] = {{"transmission", MQUS_TRANSMISSION}, {0}};
static const choice sources[] = {{"dynamic", MQQDT_PERMANENT_DYNAMIC}, {"temporary", MQQDT_TEMPORARY_DYNAMIC}, {0}};
static const choice sequences[] = {{"true", MQMDS_FIFO}, {0}};
static const choice sharing[] = {{"true", MQQA_NOT_SHAREABLE}, {0}};
static const choice inputs[] = {{"true", MQOO_INPUT_EXCLUSIVE}, {0}};
static const choice no_limit[] = {{"-1", 999999999}, {0}};
static const choice trigger_types[] = {
	{"none", MQTT_NONE}, {"first", MQTT_FIRST}, {"every", MQTT_EVERY}, {"depth", MQTT_DEPTH}, {0}};

static const attribute of_queues[] = {
	{MQIA_Q_TYPE, "type", MQQT_LOCAL, queue_types, false},
	{MQIA_CURRENT_Q_DEPTH, "depth", 0, NULL, false},
	{MQIA_MAX_Q_DEPTH, "max_depth", 0, no_limit, false},
	{MQIA_MAX_MSG_LENGTH, "max_length", 0, NULL, false},
	{MQIA_INHIBIT_PUT, "inhibit_put", 0, yes_is_1, true},
	{MQIA_INHIBIT_GET, "inhibit_get", 0, yes_is_1, true},
	{MQIA_DEF_PERSISTENCE, "persistent", 0, yes_is_1, false},
	{MQIA_DEF_PRIORITY, "default_priority", 0, NULL, false},
	{MQIA_BACKOUT_THRESHOLD, "backout_threshold", 0, NULL, false},
	{MQIA_OPEN_INPUT_COUNT, "consumers", 0, NULL, false},
	{MQIA_OPEN_OUTPUT_COUNT, "producers", 0, NULL, false},
	{MQIA_USAGE, "usage", MQUS_NORMAL, usages, false},
	{MQIA_DEFINITION_TYPE, "source", MQQDT_PREDEFINED, sources, false},
	{MQIA_MSG_DELIVERY_SEQUENCE, "fifo", MQMDS_PRIORITY, sequences, false},
	{MQIA_SHAREABILITY, "one_consumer", MQQA_SHAREABLE, sharing, false},
	{MQIA_DEF_INPUT_OPEN_OPTION, "one_consumer", MQOO_INPUT_SHARED, inputs, false},
	{MQIA_TRIGGER_CONTROL, "trigger", MQTC_OFF, yes_is_1, true},
	{MQIA_TRIGGER_TYPE, "trigger_type", MQTT_FIRST, trigger_types, true},
	{MQIA_TRIGGER_DEPTH, "trigger_depth", 1, NULL, true},
	{MQIA_TRIGGER_MSG_PRIORITY, "trigger_priority", 0, NULL, true},
	{MQCA_Q_NAME, "name", MQ_Q_NAME_LENGTH, NULL, false},
	{MQCA_Q_DESC, "description", MQ_Q_DESC_LENGTH, NULL, false},
	{MQCA_BASE_Q_NAME, "target", MQ_Q_NAME_LENGTH, NULL, false},
	{MQCA_BACKOUT_REQ_Q_NAME, "backout_queue", MQ_Q_NAME_LENGTH, NULL, false},
	{MQCA_REMOTE_Q_NAME, "remote_queue", MQ_Q_NAME_LENGTH, NULL, false},
	{MQCA_REMOTE_Q_MGR_NAME, "remote_manager", MQ_Q_MGR_NAME_LENGTH, NULL, false},
	{MQCA_XMIT_Q_NAME, "transmission_queue", MQ_Q_NAME_LENGTH, NULL, false},
	{MQCA_INITIATION_Q_NAME, "initiation_queue", MQ_Q_NAME_LENGTH, NULL, false},
	{MQCA_PROCESS_NAME, "process", MQ_PROCESS_NAME_LENGTH, NULL, false},
	{MQCA_TRIGGER_DATA, "trigger_data", MQ_TRIGGER_DATA_LENGTH, NULL, true},
	{0},
};

static const attribute of_managers[] = {
	{MQIA_CODED_CHAR_SET_ID, NULL, UTF8_CCSID, NULL, false},
	{MQIA_COMMAND_LEVEL, NULL, COMMAND_LEVEL, NULL, false},
	{MQIA_PLATFORM, NULL, MQPL_UNIX, NULL, false},
	{MQIA_MAX_MSG_LENGTH, NULL, MAX_BODY, NULL, false},
	{MQIA_MAX_PRIORITY, NULL, 9, NULL, false},
	{MQIA_MAX_HANDLES, NULL, 4096, NULL, false},
	{MQIA_MAX_UNCOMMITTED_MSGS, NULL, 50000, NULL, false},
	{MQIA_MAX_PROPERTIES_LENGTH, NULL, MAX_PROPERTY_BYTES, NULL, false},
	{MQIA_SYNCPOINT, NULL, MQSP_AVAILABLE, NULL, false},
	{MQIA_DIST_LISTS, NULL, MQDL_NOT_SUPPORTED, NULL, false},
	{MQCA_Q_MGR_NAME, "name", MQ_Q_MGR_NAME_LENGTH, NULL, false},
	{MQCA_DEAD_LETTER_Q_NAME, "dead_letter_queue", MQ_Q_NAME_LENGTH, NULL, false},
	{MQCA_DEF_XMIT_Q_NAME, "default_transmission_queue", MQ_Q_NAME_LENGTH, NULL, false},
	{0},
};

// applies reports whether a type of queue has an attribute.
static bool applies(MQLONG selector, span description) {
	span type = json_member(description, "type");
	switch (selector) {
	case MQIA_Q_TYPE:
	case MQCA_Q_NAME:
	case MQCA_Q_DESC:
	case MQIA_INHIBIT_PUT:
	case MQIA_DEF_PERSISTENCE:
	case MQIA_DEF_PRIORITY:
		return true;
	case MQIA_INHIBIT_GET:
		return !is(type, "\"remote\"");
	case MQCA_BASE_Q_NAME:
		return is(type, "\"alias\"");
	case MQCA_REMOTE_Q_NAME:
	case MQCA_REMOTE_Q_MGR_NAME:
	case MQCA_XMIT_Q_NAME:
		return is(type, "\"remote\"");
	default:
		return !is(type, "\"remote\"") && !is(type, "\"alias\"");
	}
}

static bool is_text_attribute(const attribute *a) { return a->selector >= MQCA_FIRST; }

static MQLONG integer_at(const void *array, MQLONG index) {
	MQLONG n;
	memcpy(&n, (const uint8_t *)array + (size_t)index * sizeof(n), sizeof(n));
	return n;
}

static outcome find(const object *o, attributes a, MQLONG index, const attribute **found) {
	MQLONG selector = integer_at(a.selectors, index);
	for (*found = o->type == MQOT_Q_MGR ? of_managers : of_queues; (*found)->selector != 0; (*found)++) {
		if ((*found)->selector == selector) {
			return 0;
		}
	}
	return explain(MQRC_SELECTOR_ERROR, "Barge has no attribute %d for this object", selector);
}

static outcome check_counts(attributes a) {
	if (a.selector_count < 0 || a.selector_count > MAX_SELECTORS) {
		return a.selector_count < 0 ? MQRC_SELECTOR_COUNT_ERROR : MQRC_SELECTOR_LIMIT_EXCEEDED;
	}
	if (a.integer_count < 0 || a.characters_length < 0) {
		return a.integer_count < 0 ? MQRC_INT_ATTR_COUNT_ERROR : MQRC_CHAR_ATTR_LENGTH_ERROR;
	}
	if (a.selector_count > 0 && a.selectors == NULL) {
		return MQRC_SELECTOR_ERROR;
	}
	if (a.integer_count > 0 && a.integers == NULL) {
		return MQRC_INT_ATTRS_ARRAY_ERROR;
	}
	return a.characters_length > 0 && a.characters == NULL ? MQRC_CHAR_ATTRS_ERROR : 0;
}

static void begin_command(buffer *request, const char *verb, span name) {
	append_format(request, "{\"verb\":\"%s\",\"name\":", verb);
	json_quote(request, name);
}

outcome describe_queue(connection *c, span address, buffer *description) {
	SCOPED buffer request = {0};
	begin_command(&request, "queue.show", address);
	append_byte(&request, '}');
	TRY(buffer_outcome(&request));
	return command(c, content(&request), description);
}

// Anyone may know the manager's name and its constants. The rest is for administrators.
static outcome describe_manager(connection *c, const object *o, attributes a, buffer *description) {
	for (MQLONG i = 0; i < a.selector_count; i++) {
		const attribute *asked = NULL;
		TRY(find(o, a, i, &asked));
		if (asked->key != NULL && asked->selector != MQCA_Q_MGR_NAME) {
			return command(c, text("{\"verb\":\"manager.show\"}"), description);
		}
	}
	append(description, text("{\"name\":"));
	json_quote(description, content(&c->link.manager));
	append_byte(description, '}');
	return buffer_outcome(description);
}

// number_in reads a number, or a size such as 4MiB.
static bool number_in(span word, int64_t *n) {
	static const char *const units[] = {"", "KiB", "MiB", "GiB"};
	for (size_t i = 0; i < COUNT(units); i++) {
		size_t digits = word.length - least(word.length, strlen(units[i]));
		if (is(after(word, digits), units[i]) && parse_integer(first(word, digits), 10, n)) {
			*n = *n < 0 || *n > INT32_MAX >> 10 * i ? INT32_MAX : *n << 10 * i;
			return true;
		}
	}
	return false;
}

static MQLONG integer_of(const attribute *a, span word) {
	for (const choice *c = a->choices; c != NULL && c->word != NULL; c++) {
		if (is(word, c->word)) {
			return c->value;
		}
	}
	int64_t n = 0;
	return number_in(word, &n) ? (MQLONG)n : a->otherwise;
}

static void append_word(buffer *word, span description, const attribute *a) {
	span value = a->key != NULL ? json_member(description, a->key) : (span){0};
	if (begins(value, "\"")) {
		json_text(word, value);
	} else {
		append(word, value);
	}
}

static outcome give_values(const object *o, attributes a, span description) {
	size_t integers = 0;
	size_t characters = 0;
	bool all_apply = true;
	for (MQLONG i = 0; i < a.selector_count; i++) {
		const attribute *asked = NULL;
		SCOPED buffer word = {0};
		TRY(find(o, a, i, &asked));
		bool has = applies(asked->selector, description);
		all_apply &= has;
		append_word(&word, has ? description : (span){0}, asked);
		if (is_text_attribute(asked)) {
			size_t room = (size_t)a.characters_length - least(characters, (size_t)a.characters_length);
			if (room > 0) {
				fill(a.characters + characters, least(room, (size_t)asked->otherwise), content(&word), has ? ' ' : '*');
			}
			characters += (size_t)asked->otherwise;
		} else if (integers++ < (size_t)a.integer_count) {
			MQLONG value = has ? integer_of(asked, content(&word)) : MQIAV_NOT_APPLICABLE;
			memcpy((uint8_t *)a.integers + (integers - 1) * sizeof(value), &value, sizeof(value));
		}
	}
	if (!all_apply) {
		return WARNING(MQRC_SELECTOR_NOT_FOR_TYPE);
	}
	if (integers > (size_t)a.integer_count) {
		return WARNING(MQRC_INT_ATTR_COUNT_TOO_SMALL);
	}
	return characters > (size_t)a.characters_length ? WARNING(MQRC_CHAR_ATTRS_TOO_SHORT) : 0;
}

outcome mqi_inquire(MQHCONN hconn, MQHOBJ hobj, attributes a) {
	ENTER(c, hconn);
	object *o = NULL;
	TRY(object_find(c, hobj, MQOO_INQUIRE, MQRC_NOT_OPEN_FOR_INQUIRE, &o));
	TRY(check_counts(a));
	SCOPED buffer description = {0};
	TRY(o->type == MQOT_Q_MGR ? describe_manager(c, o, a, &description)
							  : describe_queue(c, content(&o->address), &description));
	return give_values(o, a, json_parse(content(&description)));
}

static outcome value_error(MQLONG selector) {
	switch (selector) {
	case MQIA_TRIGGER_CONTROL:
		return MQRC_TRIGGER_CONTROL_ERROR;
	case MQIA_TRIGGER_TYPE:
		return MQRC_TRIGGER_TYPE_ERROR;
	case MQIA_TRIGGER_DEPTH:
		return MQRC_TRIGGER_DEPTH_ERROR;
	case MQIA_TRIGGER_MSG_PRIORITY:
		return MQRC_TRIGGER_MSG_PRIORITY_ERR;
	default:
		return MQRC_INHIBIT_VALUE_ERROR;
	}
}

static outcome write_integer(buffer *request, const attribute *a, MQLONG value) {
	for (const choice *c = a->choices; c != NULL && c->word != NULL; c++) {
		if (c->value == value) {
			json_quote(request, text(c->word));
			return 0;
		}
	}
	bool in_range = a->selector == MQIA_TRIGGER_DEPTH ? value >= 1 : value >= 0 && value <= 9;
	append_format(request, "\"%d\"", value);
	return a->choices == NULL && in_range ? 0 : value_error(a->selector);
}

static outcome write_settings(buffer *request, const object *o, attributes a) {
	MQLONG integers = 0;
	span characters = span_of(a.characters, (size_t)a.characters_length);
	for (MQLONG i = 0; i < a.selector_count; i++) {
		const attribute *set = NULL;
		TRY(find(o, a, i, &set));
		if (!set->settable) {
			return MQRC_SELECTOR_ERROR;
		}
		append_format(request, "%s{\"key\":\"%s\",\"values\":[", i > 0 ? "," : "", set->key);
		size_t length = (size_t)set->otherwise;
		if (!is_text_attribute(set)) {
			TRY(integers < a.integer_count ? write_integer(request, set, integer_at(a.integers, integers++))
										   : MQRC_INT_ATTR_COUNT_ERROR);
		} else if (characters.length >= length) {
			json_quote(request, name_in((const MQCHAR *)characters.data, length));
			characters = after(characters, length);
		} else {
			return MQRC_CHAR_ATTR_LENGTH_ERROR;
		}
		append(request, text("]}"));
	}
	return 0;
}

outcome mqi_set(MQHCONN hconn, MQHOBJ hobj, attributes a) {
	ENTER(c, hconn);
	object *o = NULL;
	TRY(object_find(c, hobj, MQOO_SET, MQRC_NOT_OPEN_FOR_SET, &o));
	TRY(check_counts(a));
	SCOPED buffer request = {0};
	SCOPED buffer answer = {0};
	begin_command(&request, "queue.alter", content(&o->address));
	append(&request, text(",\"settings\":["));
	TRY(write_settings(&request, o, a));
	append(&request, text("]}"));
	TRY(buffer_outcome(&request));
	return a.selector_count > 0 ? command(c, content(&request), &answer) : 0;
}
