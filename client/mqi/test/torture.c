// The MQI program of the fault campaign, in test/torture. Each line of its input is one verb, which it answers with
// the reason code, and after a get with the body too. Bodies are in hex. Every put and get is in a unit of work.
//
//	output QUEUE MANAGER | input QUEUE | put BODY | get MILLISECONDS | commit | backout
#include "check.h"

enum { MAX_BODY = 1024 };

static MQHCONN connection = MQHC_UNUSABLE_HCONN;
static MQHOBJ queue;

static MQLONG open_with(MQLONG options, const char *name, const char *manager) {
	MQLONG completion = 0;
	MQLONG reason = 0;
	if (connection == MQHC_UNUSABLE_HCONN) {
		MQCNO cno = {MQCNO_DEFAULT};
		MQHCONN made = 0;
		cno.Options = MQCNO_RECONNECT;
		MQCONNX("", &cno, &made, &completion, &reason);
		if (completion == MQCC_FAILED) {
			return reason;
		}
		connection = made;
	}
	MQOD od = queue_named(name);
	SET(od.ObjectQMgrName, manager);
	MQOPEN(connection, &od, options, &queue, &completion, &reason);
	return reason;
}

static MQLONG put(const char *hex) {
	unsigned char body[MAX_BODY];
	size_t length = strlen(hex) / 2;
	CHECK(length <= sizeof(body));
	for (size_t i = 0; i < length; i++) {
		char digits[] = {hex[2 * i], hex[2 * i + 1], 0};
		body[i] = (unsigned char)strtoul(digits, NULL, 16);
	}
	MQMD md = {MQMD_DEFAULT};
	md.Persistence = MQPER_PERSISTENT;
	MQLONG completion = 0;
	MQLONG reason = 0;
	MQPUT(connection, queue, &md, PMO(MQPMO_SYNCPOINT), (MQLONG)length, body, &completion, &reason);
	return reason;
}

// get leaves the body in hex.
static MQLONG get(MQLONG wait, char *hex) {
	unsigned char body[MAX_BODY];
	MQMD md = {MQMD_DEFAULT};
	MQGMO *gmo = GMO(MQGMO_SYNCPOINT | MQGMO_WAIT);
	gmo->WaitInterval = wait;
	MQLONG length = 0;
	MQLONG completion = 0;
	MQLONG reason = 0;
	MQGET(connection, queue, &md, gmo, sizeof(body), body, &length, &completion, &reason);
	for (MQLONG i = 0; reason == MQRC_NONE && i < length; i++) {
		snprintf(hex + 2 * i, 3, "%02x", body[i]);
	}
	return reason;
}

static MQLONG obey(char *line, char *hex) {
	const char *verb = strtok(line, " \n");
	const char *first = strtok(NULL, " \n");
	const char *second = strtok(NULL, " \n");
	if (strcmp(verb, "output") == 0) {
		return open_with(MQOO_OUTPUT, first, second);
	}
	if (strcmp(verb, "input") == 0) {
		return open_with(MQOO_INPUT_EXCLUSIVE, first, "");
	}
	if (strcmp(verb, "put") == 0) {
		return put(first);
	}
	if (strcmp(verb, "get") == 0) {
		return get(atoi(first), hex);
	}
	MQLONG completion = 0;
	MQLONG reason = 0;
	if (strcmp(verb, "commit") == 0) {
		MQCMIT(connection, &completion, &reason);
		return reason;
	}
	CHECK(strcmp(verb, "backout") == 0);
	MQBACK(connection, &completion, &reason);
	return reason;
}

// It never calls MQDISC, which would commit.
int main(void) {
	char line[2 * MAX_BODY + 16];
	while (fgets(line, sizeof(line), stdin) != NULL) {
		char hex[2 * MAX_BODY + 1] = "";
		MQLONG reason = obey(line, hex);
		printf("%d %s\n", reason, hex);
		fflush(stdout);
	}
	return 0;
}
