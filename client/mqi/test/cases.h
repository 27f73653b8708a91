// A case has a connection, and a queue of its own that is open for everything.
#pragma once

#include "check.h"

extern MQHCONN c;
extern MQHOBJ q;
extern const char *name; // of the queue, and of the case

enum { EVERYTHING = MQOO_OUTPUT | MQOO_INPUT_SHARED | MQOO_BROWSE | MQOO_INQUIRE | MQOO_SET };

void add_case(const char *case_name, void (*run)(void));

#define CASE(case_name)                                                                                 \
	static void case_name(void);                                                                        \
	__attribute__((constructor)) static void add_##case_name(void) { add_case(#case_name, case_name); } \
	static void case_name(void)

// The last message that was got.
extern MQMD got;
extern char body[4096];
extern MQLONG length;

// ANY is the arguments of a get that takes any message.
MQMD *fresh(void);
#define ANY(handle, gmo) c, handle, fresh(), gmo, sizeof(body), body, &length
#define BODY_IS(s) (length == (MQLONG)strlen(s) && memcmp(body, s, strlen(s)) == 0)

#define EXPECT(handle, options, s)            \
	do {                                      \
		OK(MQGET, ANY(handle, GMO(options))); \
		CHECK(BODY_IS(s));                    \
	} while (0)

#define EXPECT_NONE(handle, options) FAILS(MQRC_NO_MSG_AVAILABLE, MQGET, ANY(handle, GMO(options)))

// put returns the descriptor that MQPUT has filled in.
MQMD put(MQLONG options, const char *s);

MQLONG depth(void);
MQHMSG new_handle(void);
void set_property(MQHMSG h, const char *property, MQLONG type, MQLONG size, const void *value);
