// A server in the old style. It forks workers, and replaces any that dies. Each has threads that answer REQUESTS,
// and ends if its connection does. The parent prints each worker's process id, and stops on SIGTERM.
#include <pthread.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "check.h"

enum { WORKERS = 2, THREADS = 3 };

#define DO(verb, ...)                \
	do {                             \
		verb(__VA_ARGS__, &cc, &rc); \
		if (cc != MQCC_OK) {         \
			_exit(1);                \
		}                            \
	} while (0)

static void *answer(void *unused) {
	MQLONG cc = 0;
	MQLONG rc = 0;
	MQHCONN c = 0;
	MQHOBJ q = 0;
	MQOD od = queue_named("REQUESTS");
	DO(MQCONN, "", &c);
	DO(MQOPEN, c, &od, MQOO_INPUT_SHARED, &q);
	for (;;) {
		char reply[64] = "RE ";
		MQMD md = text_descriptor();
		MQLONG length = 0;
		DO(MQGET, c, q, &md, GMO(MQGMO_SYNCPOINT | MQGMO_WAIT), sizeof(reply) - 3, reply + 3, &length);
		memcpy(od.ObjectName, md.ReplyToQ, sizeof(od.ObjectName));
		memcpy(od.ObjectQMgrName, md.ReplyToQMgr, sizeof(od.ObjectQMgrName));
		memcpy(md.CorrelId, md.MsgId, sizeof(md.CorrelId));
		md.MsgType = MQMT_REPLY;
		DO(MQPUT1, c, &od, &md, PMO(MQPMO_SYNCPOINT | MQPMO_NEW_MSG_ID), length + 3, reply);
		DO(MQCMIT, c);
	}
	return unused;
}

static void start_worker(void) {
	pid_t worker = fork();
	CHECK(worker >= 0);
	if (worker > 0) {
		printf("%d\n", worker);
		fflush(stdout);
		return;
	}
	prctl(PR_SET_PDEATHSIG, SIGKILL);
	for (int i = 1; i < THREADS; i++) {
		CHECK(pthread_create(&(pthread_t){0}, NULL, answer, NULL) == 0);
	}
	answer(NULL);
}

int main(void) {
	MQHCONN inherited = connect_with(0);
	sigset_t awaited;
	sigemptyset(&awaited);
	sigaddset(&awaited, SIGTERM);
	sigaddset(&awaited, SIGCHLD);
	sigprocmask(SIG_BLOCK, &awaited, NULL);
	for (int i = 0; i < WORKERS; i++) {
		start_worker();
	}
	for (int signal = 0; sigwait(&awaited, &signal) == 0 && signal == SIGCHLD;) {
		while (waitpid(-1, NULL, WNOHANG) > 0) {
			usleep(20000); // as a real one would, while its manager is down
			start_worker();
		}
	}
	MQDISC(&inherited, NULL, NULL);
	return 0;
}
