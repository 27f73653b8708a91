// One call, for tests of ways in and of other interfaces: call MANAGER VERB QUEUE [TEXT]. It prints the reason of the
// first verb that fails, or else any message. A QUEUE with a / in it is a topic. Variables that begin CD_ make an MQCD.
#include "check.h"

static MQLONG cc;
static MQLONG rc;

#define DO(verb, ...)                \
	do {                             \
		verb(__VA_ARGS__, &cc, &rc); \
		if (cc == MQCC_FAILED) {     \
			printf("reason %d", rc); \
			exit(0);                 \
		}                            \
	} while (0)

static char *variable(const char *name) { return getenv(name) != NULL ? getenv(name) : ""; }

static MQHCONN connect_to(char *manager) {
	MQCNO cno = {MQCNO_DEFAULT};
	MQCD cd = {MQCD_CLIENT_CONN_DEFAULT};
	MQCSP csp = {MQCSP_DEFAULT};
	MQSCO sco = {MQSCO_DEFAULT};
	cno.Version = MQCNO_VERSION_5;
	if (getenv("CD_ADDRESS") != NULL) {
		cd.Version = MQCD_VERSION_7;
		SET(cd.ChannelName, "APP.SVRCONN");
		SET(cd.ConnectionName, variable("CD_ADDRESS"));
		SET(cd.SSLCipherSpec, variable("CD_CIPHER"));
		cd.SSLPeerNamePtr = variable("CD_PEER");
		cd.SSLPeerNameLength = (MQLONG)strlen(cd.SSLPeerNamePtr);
		SET(sco.KeyRepository, variable("CD_REPOSITORY"));
		cno.ClientConnPtr = &cd;
		cno.SSLConfigPtr = &sco;
	}
	if (getenv("CD_USER") != NULL) {
		csp.AuthenticationType = MQCSP_AUTH_USER_ID_AND_PWD;
		csp.CSPUserIdPtr = variable("CD_USER");
		csp.CSPUserIdLength = (MQLONG)strlen(csp.CSPUserIdPtr);
		csp.CSPPasswordPtr = variable("CD_PASSWORD");
		csp.CSPPasswordLength = (MQLONG)strlen(csp.CSPPasswordPtr);
		cno.SecurityParmsPtr = &csp;
	}
	MQHCONN c = 0;
	DO(MQCONNX, manager, &cno, &c);
	return c;
}

static void show(MQHCONN c, MQHOBJ q, MQLONG options) {
	static char body[1 << 16];
	MQMD md = text_descriptor();
	MQLONG length = 0;
	DO(MQGET, c, q, &md, GMO(options | MQGMO_CONVERT), sizeof(body), body, &length);
	if (getenv("DESCRIPTOR") != NULL) {
		fwrite(&md, sizeof(md), 1, stdout);
	}
	fwrite(body, (size_t)length, 1, stdout);
}

// The descriptor of a put may come on standard input, and after it a body that takes the place of the text.
static void put(MQHCONN c, MQOD *od, const char *s) {
	static char body[1 << 16];
	MQMD md = text_descriptor();
	bool described = getenv("DESCRIPTOR") != NULL;
	CHECK(!described || fread(&md, sizeof(md), 1, stdin) == 1);
	size_t length = described ? fread(body, 1, sizeof(body), stdin) : 0;
	if (length > 0) {
		DO(MQPUT1, c, od, &md, PMO(MQPMO_SET_ALL_CONTEXT), (MQLONG)length, body);
	} else {
		DO(MQPUT1, c, od, &md, PMO(described ? MQPMO_SET_ALL_CONTEXT : 0), TEXT(s));
	}
}

static const struct {
	const char *verb;
	MQLONG options;
} opens[] = {
	{"get", MQOO_INPUT_AS_Q_DEF},
	{"browse", MQOO_BROWSE},
	{"inquire", MQOO_INQUIRE},
	{"set", MQOO_SET},
	{"output", MQOO_OUTPUT},
	{"alone", MQOO_INPUT_EXCLUSIVE},
	{"input", MQOO_INPUT_SHARED},
};

static void use(MQHCONN c, MQOD *od, const char *verb) {
	MQHOBJ q = 0;
	for (size_t i = 0; i < sizeof(opens) / sizeof(opens[0]); i++) {
		if (strcmp(verb, opens[i].verb) == 0) {
			DO(MQOPEN, c, od, opens[i].options, &q);
		}
	}
	CHECK(q != 0);
	if (strcmp(verb, "get") == 0 || strcmp(verb, "browse") == 0) {
		show(c, q, *verb == 'b' ? MQGMO_BROWSE_FIRST : 0);
	} else if (strcmp(verb, "set") == 0) {
		DO(MQSET, c, q, 1, &(MQLONG){MQIA_INHIBIT_PUT}, 1, &(MQLONG){MQQA_PUT_ALLOWED}, 0, NULL);
	}
}

int main(int argc, char **argv) {
	CHECK(argc >= 4);
	MQHCONN c = connect_to(argv[1]);
	MQOD od = queue_named("");
	od.Version = MQOD_VERSION_4;
	if (strchr(argv[3], '/') != NULL) {
		od.ObjectType = MQOT_TOPIC;
		od.ObjectString = STRING(argv[3]);
	} else {
		char *manager = argv[3];
		SET(od.ObjectName, strsep(&manager, "@"));
		SET(od.ObjectQMgrName, manager != NULL ? manager : "");
	}
	if (strcmp(argv[2], "put") == 0) {
		put(c, &od, argc > 4 ? argv[4] : "");
	} else if (strcmp(argv[2], "subscribe") == 0) {
		MQSD sd = {MQSD_DEFAULT};
		sd.Options = MQSO_CREATE | MQSO_MANAGED;
		sd.ObjectString = od.ObjectString;
		DO(MQSUB, c, &sd, &(MQHOBJ){0}, &(MQHOBJ){0});
	} else {
		use(c, &od, argv[2]);
	}
	DO(MQDISC, &c);
	return 0;
}
