// For the benchmark: rate QUEUE COUNT BATCH puts and then gets 1 KiB messages, and prints the nanoseconds of each part.
#include <time.h>

#include "check.h"

static long long nanoseconds(void) {
	struct timespec t;
	clock_gettime(CLOCK_MONOTONIC, &t);
	return t.tv_sec * 1000000000LL + t.tv_nsec;
}

int main(int argc, char **argv) {
	CHECK(argc == 4);
	static char body[1024];
	int count = atoi(argv[2]);
	int batch = atoi(argv[3]);
	MQHCONN c = connect_with(0);
	MQHOBJ q = open_queue(c, argv[1], MQOO_OUTPUT | MQOO_INPUT_SHARED);
	for (int getting = 0; getting < 2; getting++) {
		long long start = nanoseconds();
		for (int i = 1; i <= count; i++) {
			MQMD md = text_descriptor();
			if (getting) {
				OK(MQGET, c, q, &md, GMO(batch > 1 ? MQGMO_SYNCPOINT : 0), sizeof(body), body, &(MQLONG){0});
			} else {
				OK(MQPUT, c, q, &md, PMO(batch > 1 ? MQPMO_SYNCPOINT : 0), sizeof(body), body);
			}
			if (i % batch == 0) {
				OK(MQCMIT, c);
			}
		}
		printf("%lld\n", nanoseconds() - start);
	}
	OK(MQDISC, &c);
	return 0;
}
