#include <sys/mman.h>
#include <unistd.h>

#include "cases.h"

// at_edge copies the start of a structure to just before memory that may not be touched.
static void *at_edge(const void *structure, size_t size) {
	size_t page = (size_t)getpagesize();
	char *pages = mmap(NULL, 2 * page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	CHECK(pages != MAP_FAILED && mprotect(pages + page, page, PROT_NONE) == 0);
	return memcpy(pages + page - size, structure, size);
}

CASE(every_version_stays_within_its_length) {
	const size_t md_lengths[] = {324, 364};
	const size_t od_lengths[] = {168, 208, 344, 424};
	const size_t pmo_lengths[] = {128, 160, 184};
	const size_t gmo_lengths[] = {72, 80, 100, 112};
	const size_t cno_lengths[] = {12, 24, 152, 168, 200, 224, 256, 272};
	for (MQLONG i = 0; i < 8; i++) {
		MQCNO cno = {MQCNO_DEFAULT};
		MQOD od = queue_named(name);
		MQMD md = {MQMD_DEFAULT};
		MQPMO pmo = {MQPMO_DEFAULT};
		MQGMO gmo = {MQGMO_DEFAULT};
		cno.Version = i + 1;
		od.Version = i % 4 + 1;
		md.Version = i % 2 + 1;
		pmo.Version = i % 3 + 1;
		gmo.Version = i % 4 + 1;
		MQHCONN own = 0;
		MQHOBJ handle = 0;
		OK(MQCONNX, at_edge("QM1", 4), at_edge(&cno, cno_lengths[i]), &own);
		OK(MQOPEN, own, at_edge(&od, od_lengths[i % 4]), EVERYTHING, &handle);
		OK(MQPUT, own, handle, at_edge(&md, md_lengths[i % 2]), at_edge(&pmo, pmo_lengths[i % 3]), 3,
			at_edge("abc", 3));
		WARNS(MQRC_TRUNCATED_MSG_FAILED, MQGET, own, handle, at_edge(&md, md_lengths[i % 2]),
			at_edge(&gmo, gmo_lengths[i % 4]), 2, at_edge("..", 2), &length);
		OK(MQDISC, &own);
	}
}

// SPOILED is a structure with one wrong field.
#define SPOILED(type, field, value)              \
	({                                           \
		static type spoiled_ = {type##_DEFAULT}; \
		spoiled_.field = value;                  \
		&spoiled_;                               \
	})

#define REFUSES_PUT(reason, field, value) FAILS(reason, MQPUT, c, q, SPOILED(MQMD, field, value), PMO(0), TEXT("x"))

CASE(wrong_structures) {
	MQHOBJ handle = 0;
	MQHCONN other = 0;
	FAILS(MQRC_CNO_ERROR, MQCONNX, "", SPOILED(MQCNO, Version, 9), &other);
	FAILS(MQRC_CNO_ERROR, MQCONNX, "", NULL, &other);
	CHECK(other == MQHC_UNUSABLE_HCONN);
	FAILS(MQRC_OD_ERROR, MQOPEN, c, SPOILED(MQOD, StrucId[0], 'X'), MQOO_OUTPUT, &handle);
	FAILS(MQRC_OD_ERROR, MQOPEN, c, SPOILED(MQOD, Version, 0), MQOO_OUTPUT, &handle);
	FAILS(MQRC_OBJECT_TYPE_ERROR, MQOPEN, c, SPOILED(MQOD, ObjectType, 77), MQOO_OUTPUT, &handle);
	FAILS(MQRC_PMO_ERROR, MQPUT, c, q, fresh(), GMO(0), TEXT("x"));
	FAILS(MQRC_GMO_ERROR, MQGET, ANY(q, SPOILED(MQGMO, Version, -1)));
	FAILS(MQRC_MD_ERROR, MQPUT, c, q, NULL, PMO(0), TEXT("x"));
	FAILS(MQRC_SD_ERROR, MQSUB, c, NULL, &handle, &handle);
	FAILS(MQRC_CBD_ERROR, MQCB, c, MQOP_REGISTER, NULL, q, NULL, NULL);
	FAILS(MQRC_CALLBACK_ROUTINE_ERROR, MQCB, c, MQOP_REGISTER, &(MQCBD){MQCBD_DEFAULT}, q, NULL, NULL);
	FAILS(MQRC_CTLO_ERROR, MQCTL, c, MQOP_START, NULL);
	FAILS(MQRC_STS_ERROR, MQSTAT, c, MQSTAT_TYPE_ASYNC_ERROR, NULL);
	FAILS(MQRC_CMHO_ERROR, MQCRTMH, c, NULL, &(MQHMSG){0});
	REFUSES_PUT(MQRC_MD_ERROR, Version, 3);
	REFUSES_PUT(MQRC_MSG_TYPE_ERROR, MsgType, 0);
	REFUSES_PUT(MQRC_EXPIRY_ERROR, Expiry, 0);
	REFUSES_PUT(MQRC_FEEDBACK_ERROR, Feedback, -1);
	REFUSES_PUT(MQRC_PRIORITY_ERROR, Priority, -9);
	REFUSES_PUT(MQRC_PERSISTENCE_ERROR, Persistence, 3);
	REFUSES_PUT(MQRC_REPORT_OPTIONS_ERROR, Report, MQRO_ACTIVITY | 0x10000000);
	REFUSES_PUT(MQRC_MISSING_REPLY_TO_Q, MsgType, MQMT_REQUEST);
	CHECK(depth() == 0);
}

CASE(wrong_handles_and_lengths) {
	const MQLONG never[] = {0, -1, 1, 0x7fffffff, q + 1, q + 0x10000};
	for (size_t i = 0; i < sizeof(never) / sizeof(never[0]); i++) {
		FAILS(MQRC_HCONN_ERROR, MQCMIT, never[i]);
		FAILS(MQRC_HOBJ_ERROR, MQPUT, c, never[i], fresh(), PMO(0), TEXT("x"));
		FAILS(MQRC_HMSG_ERROR, MQDLTMH, c, &(MQHMSG){never[i]}, &(MQDMHO){MQDMHO_DEFAULT});
	}
	MQHOBJ in = open_queue(c, name, MQOO_INPUT_SHARED);
	FAILS(MQRC_NOT_OPEN_FOR_OUTPUT, MQPUT, c, in, fresh(), PMO(0), TEXT("x"));
	FAILS(MQRC_NOT_OPEN_FOR_BROWSE, MQGET, ANY(in, GMO(MQGMO_BROWSE_FIRST)));
	FAILS(MQRC_NOT_OPEN_FOR_INQUIRE, MQINQ, c, in, 0, NULL, 0, NULL, 0, NULL);
	FAILS(MQRC_NOT_OPEN_FOR_SET, MQSET, c, in, 0, NULL, 0, NULL, 0, NULL);
	MQHOBJ closed = in;
	OK(MQCLOSE, c, &in, MQCO_NONE);
	FAILS(MQRC_NOT_OPEN_FOR_INPUT, MQGET, ANY(open_queue(c, name, MQOO_OUTPUT), GMO(0)));
	FAILS(MQRC_HOBJ_ERROR, MQGET, ANY(closed, GMO(0)));
	FAILS(MQRC_BUFFER_LENGTH_ERROR, MQPUT, c, q, fresh(), PMO(0), -1, body);
	FAILS(MQRC_BUFFER_ERROR, MQGET, c, q, fresh(), GMO(0), 1, NULL, &length);
	FAILS(MQRC_DATA_LENGTH_ERROR, MQGET, c, q, fresh(), GMO(0), 1, body, NULL);
	FAILS(MQRC_SELECTOR_LIMIT_EXCEEDED, MQINQ, c, q, 257, NULL, 0, NULL, 0, NULL);
	MQCMIT(c, NULL, NULL);
}

CASE(wrong_options) {
	MQOD od = queue_named(name);
	MQHOBJ handle = 0;
	FAILS(MQRC_OPTIONS_ERROR, MQOPEN, c, &od, 0, &handle);
	FAILS(MQRC_OPTIONS_ERROR, MQOPEN, c, &od, MQOO_INPUT_SHARED | MQOO_INPUT_EXCLUSIVE, &handle);
	FAILS(MQRC_OPTIONS_ERROR, MQPUT, c, q, fresh(), PMO(MQPMO_SYNCPOINT | MQPMO_NO_SYNCPOINT), TEXT("x"));
	FAILS(MQRC_OPTIONS_ERROR, MQGET, ANY(q, GMO(MQGMO_BROWSE_FIRST | MQGMO_SYNCPOINT)));
	FAILS(MQRC_OPTIONS_ERROR, MQCLOSE, c, &q, 0x4000);
	FAILS(MQRC_OPERATION_ERROR, MQCTL, c, 0, &(MQCTLO){MQCTLO_DEFAULT});
	MQGMO *gmo = GMO(0);
	gmo->WaitInterval = -2;
	FAILS(MQRC_NO_MSG_AVAILABLE, MQGET, ANY(q, gmo));
	gmo->Options = MQGMO_WAIT;
	FAILS(MQRC_WAIT_INTERVAL_ERROR, MQGET, ANY(q, gmo));
}

CASE(left_out) {
	WARNS(MQRC_NO_EXTERNAL_PARTICIPANTS, MQBEGIN, c, NULL);
	fresh()->MsgFlags = MQMF_SEGMENT;
	FAILS(MQRC_SEGMENTS_NOT_SUPPORTED, MQPUT, c, q, &got, PMO(0), TEXT("x"));
	FAILS(MQRC_FUNCTION_NOT_SUPPORTED, MQGET, ANY(q, GMO(MQGMO_BROWSE_FIRST | MQGMO_LOCK)));
	MQOD od = queue_named("SYSTEM.ADMIN.COMMAND.QUEUE");
	FAILS(MQRC_CMD_SERVER_NOT_AVAILABLE, MQPUT1, c, &od, fresh(), PMO(0), TEXT("x"));
	put(MQPMO_ASYNC_RESPONSE, "x");
	MQSTS status = {MQSTS_DEFAULT};
	OK(MQSTAT, c, MQSTAT_TYPE_ASYNC_ERROR, &status);
	CHECK(status.PutSuccessCount == 1 && status.PutFailureCount == 0);
}
