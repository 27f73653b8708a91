#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <sys/wait.h>
#include <unistd.h>

#include "cases.h"

// A diary has a letter for each call of a callback, or the first of each message.
static char diary[64];
static size_t entries;
static sem_t called;

static void consume(MQHCONN hconn, void *md, void *gmo, void *data, MQCBC *context) {
	(void)md;
	(void)gmo;
	CHECK(context->CallbackArea == diary && context->Hobj == q);
	bool has_message = context->CallType == MQCBCT_MSG_REMOVED || context->CallType == MQCBCT_MSG_NOT_REMOVED;
	diary[entries++] = has_message ? *(char *)data : "?SPRDE"[context->CallType];
	if (context->Reason == MQRC_NO_MSG_AVAILABLE) {
		OK(MQCTL, hconn, MQOP_STOP, &(MQCTLO){MQCTLO_DEFAULT});
	}
	if (has_message && *(char *)data == 's') {
		OK(MQCTL, hconn, MQOP_SUSPEND, &(MQCTLO){MQCTLO_DEFAULT});
	}
	if (has_message && *(char *)data == 'c') {
		OK(MQCLOSE, hconn, &(MQHOBJ){q}, MQCO_NONE);
	}
	if (has_message || context->State == MQCS_SUSPENDED_TEMPORARY) {
		sem_post(&called);
	}
}

static void register_consumer(MQLONG options, MQLONG wait) {
	MQCBD cbd = {MQCBD_DEFAULT};
	cbd.CallbackFunction = (void *)consume;
	cbd.CallbackArea = diary;
	cbd.Options = MQCBDO_REGISTER_CALL | MQCBDO_START_CALL | MQCBDO_STOP_CALL | MQCBDO_DEREGISTER_CALL;
	MQGMO *gmo = GMO(options | MQGMO_WAIT);
	gmo->WaitInterval = wait;
	sem_init(&called, 0, 0);
	OK(MQCB, c, MQOP_REGISTER, &cbd, q, fresh(), gmo);
}

#define CONTROL(operation) \
	c, operation, &(MQCTLO) { MQCTLO_DEFAULT }

CASE(callbacks) {
	FAILS(MQRC_OPERATION_NOT_ALLOWED, MQCTL, CONTROL(MQOP_SUSPEND));
	register_consumer(0, MQWI_UNLIMITED);
	put(0, "a");
	OK(MQCTL, CONTROL(MQOP_START));
	sem_wait(&called);
	MQHCONN other = connect_with(0);
	MQOD od = queue_named(name);
	OK(MQPUT1, other, &od, fresh(), PMO(0), TEXT("b"));
	sem_wait(&called);
	put(0, "s");
	put(0, "t");
	sem_wait(&called);
	CHECK(depth() == 1);
	OK(MQCTL, CONTROL(MQOP_RESUME));
	sem_wait(&called);
	OK(MQCTL, CONTROL(MQOP_STOP));
	OK(MQCTL, CONTROL(MQOP_START));
	put(0, "c");
	sem_wait(&called);
	OK(MQDISC, &c);
	CHECK(strcmp(diary, "RSabstPScPD") == 0);
	c = other;
}

CASE(callbacks_in_the_calling_thread) {
	put(0, "a");
	put(0, "b");
	register_consumer(MQGMO_BROWSE_FIRST, 20);
	OK(MQCTL, CONTROL(MQOP_START_WAIT));
	OK(MQCB, c, MQOP_DEREGISTER, NULL, q, NULL, NULL);
	CHECK(strcmp(diary, "RSabEPD") == 0 && depth() == 2);
	FAILS(MQRC_NO_CALLBACKS_ACTIVE, MQCTL, CONTROL(MQOP_START_WAIT));
}

CASE(signals_are_the_programs) {
	register_consumer(0, MQWI_UNLIMITED);
	OK(MQCTL, CONTROL(MQOP_START));
	put(0, "a");
	sem_wait(&called);
	sigset_t term;
	sigemptyset(&term);
	sigaddset(&term, SIGTERM);
	pthread_sigmask(SIG_BLOCK, &term, NULL);
	kill(getpid(), SIGTERM);
	int signal = 0;
	CHECK(sigwait(&term, &signal) == 0 && signal == SIGTERM);
}

enum { THREADS = 4, EACH = 50 };

static void *put_and_get(void *shares) {
	MQHCONN own = shares != NULL ? c : connect_with(0);
	MQHOBJ handle = open_queue(own, name, MQOO_OUTPUT | MQOO_INPUT_SHARED);
	for (int i = 0; i < EACH; i++) {
		MQMD md = text_descriptor();
		int back = -1;
		OK(MQPUT, own, handle, &md, PMO(0), sizeof(i), &i);
		OK(MQGET, own, handle, &md, GMO(0), sizeof(back), &back, &(MQLONG){0});
		CHECK(back == i);
	}
	if (shares == NULL) {
		OK(MQDISC, &own);
	}
	return NULL;
}

CASE(threads) {
	pthread_t all[2 * THREADS];
	for (size_t i = 0; i < 2 * THREADS; i++) {
		CHECK(pthread_create(&all[i], NULL, put_and_get, i % 2 ? &c : NULL) == 0);
	}
	for (size_t i = 0; i < 2 * THREADS; i++) {
		pthread_join(all[i], NULL);
	}
	CHECK(depth() == 0);
}

static void *wait_for_message(void *hconn) {
	MQHCONN own = *(MQHCONN *)hconn;
	MQLONG cc = 0;
	MQLONG rc = MQRC_CALL_IN_PROGRESS;
	while (rc == MQRC_CALL_IN_PROGRESS) {
		MQGET(own, q, &(MQMD){MQMD_DEFAULT}, GMO(MQGMO_WAIT), 0, NULL, &(MQLONG){0}, &cc, &rc);
	}
	CHECK(rc == MQRC_NONE);
	return NULL;
}

CASE(sharing_without_blocking) {
	MQHCONN shared = connect_with(MQCNO_HANDLE_SHARE_NO_BLOCK);
	q = open_queue(shared, name, MQOO_INPUT_SHARED);
	pthread_t waiter;
	CHECK(pthread_create(&waiter, NULL, wait_for_message, &shared) == 0);
	for (MQLONG cc = 0, rc = 0; rc != MQRC_CALL_IN_PROGRESS; sched_yield()) {
		MQBACK(shared, &cc, &rc);
	}
	MQOD od = queue_named(name);
	OK(MQPUT1, c, &od, fresh(), PMO(0), 0, NULL);
	pthread_join(waiter, NULL);
	OK(MQDISC, &shared);
}

CASE(connecting_twice) {
	MQHCONN own = connect_with(0);
	MQHCONN same = 0;
	WARNS(MQRC_ALREADY_CONNECTED, MQCONN, "QM1", &same);
	CHECK(same == own);
	MQCD cd = {MQCD_CLIENT_CONN_DEFAULT};
	MQCNO elsewhere = {MQCNO_DEFAULT};
	SET(cd.ConnectionName, "127.0.0.1(no port)");
	elsewhere.Version = MQCNO_VERSION_2;
	elsewhere.ClientConnPtr = &cd;
	FAILS(MQRC_HOST_NOT_AVAILABLE, MQCONNX, "", &elsewhere, &(MQHCONN){0});
	OK(MQDISC, &own);
	FAILS(MQRC_HCONN_ERROR, MQDISC, &same);
}

CASE(forking) {
	put(MQPMO_SYNCPOINT, "the parent's");
	pid_t child = fork();
	if (child == 0) {
		FAILS(MQRC_HCONN_ERROR, MQBACK, c);
		c = connect_with(0);
		q = open_queue(c, name, EVERYTHING);
		put(0, "the child's");
		put(MQPMO_SYNCPOINT, "backed out by its end");
		_exit(0);
	}
	int status = -1;
	CHECK(waitpid(child, &status, 0) == child && status == 0);
	OK(MQCMIT, c);
	EXPECT(q, 0, "the parent's");
	EXPECT(q, 0, "the child's");
	EXPECT_NONE(q, 0);
}

CASE(suspending_ends_a_wait_for_callbacks) {
	put(0, "s");
	register_consumer(0, MQWI_UNLIMITED);
	WARNS(MQRC_CONNECTION_SUSPENDED, MQCTL, CONTROL(MQOP_START_WAIT));
	CHECK(strcmp(diary, "RSsP") == 0);
}

CASE(consumer_outlasts_an_inhibit) {
	q = open_queue(c, "PAUSED", EVERYTHING);
	OK(MQSET, c, q, 1, &(MQLONG){MQIA_INHIBIT_GET}, 1, &(MQLONG){MQQA_GET_INHIBITED}, 0, NULL);
	put(0, "a");
	register_consumer(0, MQWI_UNLIMITED);
	OK(MQCTL, CONTROL(MQOP_START));
	sem_wait(&called);
	OK(MQSET, c, q, 1, &(MQLONG){MQIA_INHIBIT_GET}, 1, &(MQLONG){MQQA_GET_ALLOWED}, 0, NULL);
	sem_wait(&called);
	OK(MQCTL, CONTROL(MQOP_STOP));
	CHECK(strcmp(diary, "RSEaP") == 0);
}

CASE(kernel_queue_keeps_its_order) {
	q = open_queue(c, "KERNEL", MQOO_OUTPUT | MQOO_INPUT_SHARED);
	put(0, "first");
	put(0, "second");
	WARNS(MQRC_TRUNCATED_MSG_FAILED, MQGET, c, q, fresh(), GMO(MQGMO_WAIT), 0, NULL, &length);
	EXPECT(q, MQGMO_WAIT, "first");
	EXPECT(q, MQGMO_WAIT, "second");
	register_consumer(0, MQWI_UNLIMITED);
	OK(MQCTL, CONTROL(MQOP_START));
	MQHCONN other = connect_with(0);
	MQHOBJ out = open_queue(other, "KERNEL", MQOO_OUTPUT);
	for (char letter = '0'; letter <= '8'; letter++) {
		OK(MQPUT, other, out, fresh(), PMO(0), 1, &letter);
		for (int i = 0; letter % 3 == 2 && i < 3; i++) {
			sem_wait(&called);
		}
	}
	OK(MQCTL, CONTROL(MQOP_STOP));
	CHECK(strcmp(diary, "RS012345678P") == 0);
}
