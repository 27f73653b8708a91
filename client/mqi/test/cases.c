// With a case's name it runs that, and with none it lists them.
#include "cases.h"

MQHCONN c;
MQHOBJ q;
const char *name;
MQMD got;
char body[4096];
MQLONG length;

static struct {
	const char *name;
	void (*run)(void);
} cases[100];
static size_t case_count;

void add_case(const char *case_name, void (*run)(void)) {
	cases[case_count].name = case_name;
	cases[case_count++].run = run;
}

MQMD *fresh(void) {
	got = text_descriptor();
	return &got;
}

MQMD put(MQLONG options, const char *s) {
	MQMD md = text_descriptor();
	OK(MQPUT, c, q, &md, PMO(options), TEXT(s));
	return md;
}

MQLONG depth(void) {
	MQLONG n = -1;
	OK(MQINQ, c, q, 1, &(MQLONG){MQIA_CURRENT_Q_DEPTH}, 1, &n, 0, NULL);
	return n;
}

MQHMSG new_handle(void) {
	MQHMSG h = 0;
	OK(MQCRTMH, c, &(MQCMHO){MQCMHO_DEFAULT}, &h);
	return h;
}

void set_property(MQHMSG h, const char *property, MQLONG type, MQLONG size, const void *value) {
	OK(MQSETMP, c, h, &(MQSMPO){MQSMPO_DEFAULT}, &STRING(property), &(MQPD){MQPD_DEFAULT}, type, size, (void *)value);
}

int main(int argc, char **argv) {
	for (size_t i = 0; i < case_count; i++) {
		if (argc == 1) {
			puts(cases[i].name);
		} else if (strcmp(argv[1], cases[i].name) == 0) {
			name = cases[i].name;
			c = connect_with(MQCNO_HANDLE_SHARE_BLOCK);
			MQOD od = queue_named("PERMANENT");
			SET(od.DynamicQName, name);
			OK(MQOPEN, c, &od, EVERYTHING, &q);
			cases[i].run();
			OK(MQDISC, &c);
			return 0;
		}
	}
	return argc == 1 ? 0 : 2;
}
