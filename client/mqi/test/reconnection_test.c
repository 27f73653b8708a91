#include <semaphore.h>
#include <sys/socket.h>
#include <unistd.h>

#include "cases.h"

static sem_t reconnecting, reconnected, consumed;

static void on_event(MQHCONN hconn, void *md, void *gmo, void *data, MQCBC *context) {
	(void)md;
	(void)gmo;
	(void)data;
	if (context->Reason == MQRC_RECONNECTING || context->Reason == MQRC_RECONNECTED) {
		FAILS(MQRC_CALL_IN_PROGRESS, MQCLOSE, hconn, &q, MQCO_NONE);
		OK(MQSTAT, hconn, MQSTAT_TYPE_RECONNECTION, &(MQSTS){MQSTS_DEFAULT});
		sem_post(context->Reason == MQRC_RECONNECTED ? &reconnected : &reconnecting);
	}
	if (context->CallType == MQCBCT_MSG_REMOVED) {
		sem_post(&consumed);
	}
}

static void begin(bool consumes) {
	OK(MQDISC, &c);
	c = connect_with(MQCNO_RECONNECT | MQCNO_HANDLE_SHARE_BLOCK);
	q = open_queue(c, name, EVERYTHING);
	sem_init(&reconnecting, 0, 0);
	sem_init(&reconnected, 0, 0);
	sem_init(&consumed, 0, 0);
	MQCBD cbd = {MQCBD_DEFAULT};
	cbd.CallbackFunction = (void *)on_event;
	if (consumes) {
		MQGMO *gmo = GMO(MQGMO_SYNCPOINT | MQGMO_WAIT);
		gmo->WaitInterval = MQWI_UNLIMITED;
		OK(MQCB, c, MQOP_REGISTER, &cbd, q, fresh(), gmo);
	}
	cbd.CallbackType = MQCBT_EVENT_HANDLER;
	OK(MQCB, c, MQOP_REGISTER, &cbd, MQHO_NONE, NULL, NULL);
}

// cut ends the library's socket, which is this program's only one.
static void cut(void) {
	for (int descriptor = 3; descriptor < 16; descriptor++) {
		shutdown(descriptor, SHUT_RDWR);
	}
}

#define CONTROL(operation) \
	c, operation, &(MQCTLO) { MQCTLO_DEFAULT }

CASE(unit_goes_with_its_link) {
	begin(false);
	put(MQPMO_SYNCPOINT, "lost");
	cut();
	FAILS(MQRC_BACKED_OUT, MQPUT, c, q, fresh(), PMO(MQPMO_SYNCPOINT), TEXT("refused"));
	put(0, "outside it");
	FAILS(MQRC_BACKED_OUT, MQGET, ANY(q, GMO(MQGMO_SYNCPOINT)));
	FAILS(MQRC_BACKED_OUT, MQCMIT, c);
	cut();
	EXPECT(q, MQGMO_SYNCPOINT, "outside it");
	OK(MQCMIT, c);
	CHECK(depth() == 0);
}

CASE(consumer_does_not_hide_a_lost_unit) {
	begin(true);
	put(0, "taken");
	put(MQPMO_SYNCPOINT, "half");
	cut();
	OK(MQCTL, CONTROL(MQOP_START));
	sem_wait(&reconnected);
	sem_wait(&consumed);
	FAILS(MQRC_BACKED_OUT, MQPUT, c, q, fresh(), PMO(MQPMO_SYNCPOINT), TEXT("other half"));
	FAILS(MQRC_BACKED_OUT, MQCMIT, c);
	sem_wait(&consumed);
	OK(MQCMIT, c);
	CHECK(depth() == 0);
}

CASE(stopping_ends_reconnection) {
	char folder[] = "/tmp/barge-mqi-XXXXXX";
	char way[64];
	CHECK(mkdtemp(folder) != NULL);
	snprintf(way, sizeof(way), "%s/way", folder);
	const char *manager = getenv("BARGE_DIR");
	CHECK(manager != NULL && symlink(manager, way) == 0 && setenv("BARGE_DIR", way, 1) == 0);
	begin(true);
	CHECK(unlink(way) == 0 && symlink(".", way) == 0); // where no manager is running
	cut();
	OK(MQCTL, CONTROL(MQOP_START));
	sem_wait(&reconnecting);
	OK(MQCTL, CONTROL(MQOP_STOP));
	FAILS(MQRC_CONNECTION_BROKEN, MQDISC, &c);
	CHECK(unlink(way) == 0 && symlink(manager, way) == 0);
	c = connect_with(0);
	CHECK(unlink(way) == 0 && rmdir(folder) == 0);
}
