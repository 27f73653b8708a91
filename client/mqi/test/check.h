// What the library's tests share. They use only its public verbs, and a real manager.
#pragma once

#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <cmqc.h>
#include <cmqxc.h>

#define CHECK(condition)                                                    \
	do {                                                                    \
		if (!(condition)) {                                                 \
			fprintf(stderr, "%s:%d: %s\n", __FILE__, __LINE__, #condition); \
			exit(1);                                                        \
		}                                                                   \
	} while (0)

// ENDS calls a verb, which must give a completion code and a reason.
#define ENDS(completion, reason, verb, ...)                                                                      \
	do {                                                                                                         \
		MQLONG cc_ = -1;                                                                                         \
		MQLONG rc_ = -1;                                                                                         \
		verb(__VA_ARGS__, &cc_, &rc_);                                                                           \
		if (cc_ != (completion) || rc_ != (reason)) {                                                            \
			fprintf(stderr, "%s:%d: %s gave %d and %d, not %s\n", __FILE__, __LINE__, #verb, cc_, rc_, #reason); \
			exit(1);                                                                                             \
		}                                                                                                        \
	} while (0)

#define OK(...) ENDS(MQCC_OK, MQRC_NONE, __VA_ARGS__)
#define WARNS(reason, ...) ENDS(MQCC_WARNING, reason, __VA_ARGS__)
#define FAILS(reason, ...) ENDS(MQCC_FAILED, reason, __VA_ARGS__)

static inline void set_field(void *field, size_t size, const char *value, int padding) {
	memset(field, padding, size);
	memcpy(field, value, strnlen(value, size));
}

static inline bool field_is(const void *field, size_t size, const char *value, int padding) {
	char padded[256];
	set_field(padded, size, value, padding);
	return memcmp(field, padded, size) == 0;
}

#define SET(field, value) set_field(field, sizeof(field), value, ' ')
#define SET_ID(field, value) set_field(field, sizeof(field), value, 0)
#define IS(field, value) field_is(field, sizeof(field), value, ' ')
#define IS_ID(field, value) field_is(field, sizeof(field), value, 0)
#define SAME(a, b) (memcmp(a, b, sizeof(a)) == 0)
#define STRING(s) ((MQCHARV){(void *)(s), 0, 0, MQVS_NULL_TERMINATED, MQCCSI_APPL})

static inline MQHCONN connect_with(MQLONG options) {
	MQCNO cno = {MQCNO_DEFAULT};
	MQHCONN c = 0;
	cno.Options = options;
	OK(MQCONNX, "", &cno, &c);
	return c;
}

static inline MQOD queue_named(const char *name) {
	MQOD od = {MQOD_DEFAULT};
	SET(od.ObjectName, name);
	return od;
}

static inline MQHOBJ open_queue(MQHCONN c, const char *name, MQLONG options) {
	MQOD od = queue_named(name);
	MQHOBJ q = 0;
	OK(MQOPEN, c, &od, options, &q);
	return q;
}

static inline MQMD text_descriptor(void) {
	MQMD md = {MQMD_DEFAULT};
	md.Version = MQMD_VERSION_2;
	SET(md.Format, MQFMT_STRING);
	return md;
}

static inline MQPMO *put_options(MQPMO *pmo, MQLONG options) {
	*pmo = (MQPMO){MQPMO_DEFAULT};
	pmo->Version = MQPMO_VERSION_3;
	pmo->Options = options;
	return pmo;
}

static inline MQGMO *get_options(MQGMO *gmo, MQLONG options) {
	*gmo = (MQGMO){MQGMO_DEFAULT};
	gmo->Version = MQGMO_VERSION_4;
	gmo->Options = options;
	gmo->WaitInterval = 60000;
	return gmo;
}

#define PMO(options) put_options(&(MQPMO){.Version = 0}, options)
#define GMO(options) get_options(&(MQGMO){.Version = 0}, options)
#define TEXT(s) (MQLONG) strlen(s), (void *)(s)
