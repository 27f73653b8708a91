// Numbers that pass through a queue, while its manager fails over. Each is put and then got, the odd ones in a unit
// of work, and printed. It ends at the end of its standard input.
#include <poll.h>

#include "check.h"

static int reconnections;

static void on_event(MQHCONN c, void *md, void *gmo, void *data, MQCBC *context) {
	(void)c;
	(void)md;
	(void)gmo;
	(void)data;
	reconnections += context->Reason == MQRC_RECONNECTED;
}

// finish reports whether a call has taken effect. One outside a unit of work always must.
static bool finish(MQHCONN c, MQLONG rc, bool in_unit) {
	MQLONG cc = 0;
	if (in_unit && rc == MQRC_NONE) {
		MQCMIT(c, &cc, &rc);
	}
	if (rc != MQRC_NONE && !(in_unit && rc == MQRC_BACKED_OUT)) {
		fprintf(stderr, "reason %d\n", rc);
		exit(1);
	}
	OK(MQBACK, c);
	return rc == MQRC_NONE;
}

int main(void) {
	MQHCONN c = connect_with(MQCNO_RECONNECT);
	MQCBD cbd = {MQCBD_DEFAULT};
	cbd.CallbackType = MQCBT_EVENT_HANDLER;
	cbd.CallbackFunction = (void *)on_event;
	OK(MQCB, c, MQOP_REGISTER, &cbd, MQHO_NONE, NULL, NULL);
	MQHOBJ q = open_queue(c, "Q", MQOO_OUTPUT | MQOO_INPUT_SHARED);
	MQHOBJ temporary = open_queue(c, "TEMPORARY", MQOO_OUTPUT | MQOO_INPUT_EXCLUSIVE);
	for (int n = 0; poll(&(struct pollfd){.fd = 0, .events = POLLIN}, 1, 0) == 0; n++) {
		bool in_unit = n % 2 == 1;
		MQLONG cc = 0;
		MQLONG rc = 0;
		MQMD sent;
		MQMD got;
		int back = -1;
		do {
			sent = text_descriptor();
			sent.Persistence = MQPER_PERSISTENT;
			MQPUT(c, q, &sent, PMO(in_unit ? MQPMO_SYNCPOINT : 0), sizeof(n), &n, &cc, &rc);
		} while (!finish(c, rc, in_unit));
		do {
			got = text_descriptor();
			MQGET(c, q, &got, GMO(in_unit ? MQGMO_SYNCPOINT : 0), sizeof(back), &back, &(MQLONG){0}, &cc, &rc);
		} while (!finish(c, rc, in_unit));
		CHECK(back == n && SAME(got.MsgId, sent.MsgId));
		printf("%d %d\n", n, reconnections);
		fflush(stdout);
	}
	OK(MQPUT, c, temporary, &(MQMD){MQMD_DEFAULT}, PMO(0), TEXT("it has been made again"));
	OK(MQDISC, &c);
	return 0;
}
