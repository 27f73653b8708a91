#include "cases.h"

CASE(whole_descriptor) {
	MQHOBJ out = open_queue(c, name, MQOO_OUTPUT | MQOO_SET_ALL_CONTEXT);
	MQMD md = text_descriptor();
	md.Report = MQRO_PASS_CORREL_ID | MQRO_PAN;
	md.MsgType = MQMT_REQUEST;
	md.Feedback = MQFB_APPL_FIRST;
	md.Encoding = 0x111;
	md.CodedCharSetId = 500;
	SET(md.Format, "OWN");
	md.Priority = 7;
	md.Persistence = MQPER_PERSISTENT;
	SET_ID(md.MsgId, "own id");
	SET_ID(md.CorrelId, "correlation");
	SET(md.ReplyToQ, "BACK");
	SET(md.ReplyToQMgr, "FAR");
	SET(md.UserIdentifier, "ann");
	SET_ID(md.AccountingToken, "token");
	SET(md.ApplIdentityData, "identity");
	md.PutApplType = MQAT_CICS;
	SET(md.PutApplName, "TILL");
	SET(md.PutDate, "19991231");
	SET(md.PutTime, "23595999");
	SET(md.ApplOriginData, "ORIG");
	SET_ID(md.GroupId, "group");
	md.MsgSeqNumber = 3;
	md.MsgFlags = MQMF_MSG_IN_GROUP | MQMF_LAST_MSG_IN_GROUP | MQMF_SEGMENTATION_ALLOWED;
	MQMD sent = md;
	OK(MQPUT, c, out, &md, PMO(MQPMO_SET_ALL_CONTEXT), TEXT("x"));
	CHECK(memcmp(&md, &sent, sizeof(md)) == 0);
	EXPECT(q, 0, "x");
	CHECK(memcmp(&got, &sent, sizeof(got)) == 0);
}

CASE(default_descriptor) {
	MQMD md = {MQMD_DEFAULT};
	md.Expiry = 36000;
	SET(md.UserIdentifier, "ignored");
	SET(md.ReplyToQ, "BACK");
	OK(MQPUT, c, q, &md, PMO(MQPMO_NEW_CORREL_ID), TEXT("x"));
	CHECK(!IS_ID(md.MsgId, "") && !IS_ID(md.CorrelId, ""));
	EXPECT(q, 0, "x");
	CHECK(SAME(got.MsgId, md.MsgId) && SAME(got.CorrelId, md.CorrelId));
	CHECK(IS(got.Format, "") && got.CodedCharSetId == 1208 && got.Encoding == MQENC_NATIVE);
	CHECK(got.Expiry > 30000 && got.Expiry <= 36000);
	CHECK(IS(got.ReplyToQMgr, "QM1") && IS(got.PutApplName, "cases") && got.PutApplType == MQAT_UNIX);
	CHECK(!IS(got.UserIdentifier, "ignored") && !IS(got.UserIdentifier, "") && memcmp(got.PutDate, "20", 2) == 0);
}

CASE(passed_context) {
	MQHOBJ in = open_queue(c, name, MQOO_INPUT_SHARED | MQOO_SAVE_ALL_CONTEXT);
	MQHOBJ out = open_queue(c, name, MQOO_OUTPUT | MQOO_SET_ALL_CONTEXT);
	MQPMO *pass = PMO(MQPMO_PASS_IDENTITY_CONTEXT);
	FAILS(MQRC_NOT_OPEN_FOR_PASS_IDENT, MQPUT, c, q, fresh(), pass, TEXT("x"));
	FAILS(MQRC_CONTEXT_HANDLE_ERROR, MQPUT, c, out, fresh(), pass, TEXT("x"));
	pass->Context = in;
	FAILS(MQRC_CONTEXT_NOT_AVAILABLE, MQPUT, c, out, fresh(), pass, TEXT("x"));
	MQMD md = text_descriptor();
	SET(md.UserIdentifier, "ann");
	SET(md.PutApplName, "TILL");
	OK(MQPUT, c, out, &md, PMO(MQPMO_SET_ALL_CONTEXT), TEXT("first"));
	EXPECT(in, 0, "first");
	OK(MQPUT, c, out, fresh(), pass, TEXT("identity"));
	pass->Options = MQPMO_PASS_ALL_CONTEXT;
	OK(MQPUT, c, out, fresh(), pass, TEXT("all"));
	EXPECT(q, 0, "identity");
	CHECK(IS(got.UserIdentifier, "ann") && IS(got.PutApplName, "cases"));
	EXPECT(q, 0, "all");
	CHECK(IS(got.UserIdentifier, "ann") && IS(got.PutApplName, "TILL"));
}

CASE(syncpoint) {
	put(MQPMO_SYNCPOINT, "undone");
	EXPECT_NONE(q, 0);
	FAILS(MQRC_UOW_IN_PROGRESS, MQBEGIN, c, NULL);
	OK(MQBACK, c);
	put(MQPMO_SYNCPOINT, "done");
	OK(MQCMIT, c);
	for (MQLONG backouts = 0; backouts < 3; backouts++) {
		EXPECT(q, MQGMO_SYNCPOINT, "done");
		CHECK(got.BackoutCount == backouts);
		OK(MQBACK, c);
	}
	EXPECT(q, MQGMO_SYNCPOINT, "done");
	put(MQPMO_SYNCPOINT, "by disconnecting");
	OK(MQDISC, &c);
	c = connect_with(0);
	q = open_queue(c, name, EVERYTHING);
	EXPECT(q, 0, "by disconnecting");
	CHECK(depth() == 0);
}

CASE(syncpoint_if_persistent) {
	for (MQLONG persistence = 0; persistence < 2; persistence++) {
		fresh()->Persistence = persistence;
		OK(MQPUT, c, q, &got, PMO(0), TEXT("x"));
		EXPECT(q, MQGMO_SYNCPOINT_IF_PERSISTENT, "x");
		OK(MQBACK, c);
		CHECK(depth() == persistence);
	}
}

CASE(priorities) {
	const MQLONG given[] = {0, 5, 12};
	for (size_t i = 0; i < 3; i++) {
		fresh()->Priority = given[i];
		ENDS(i < 2 ? MQCC_OK : MQCC_WARNING, i < 2 ? 0 : MQRC_PRIORITY_EXCEEDS_MAXIMUM, MQPUT, c, q, &got, PMO(0), 0,
			NULL);
	}
	const MQLONG taken[] = {9, 5, 0};
	for (size_t i = 0; i < 3; i++) {
		EXPECT(q, 0, "");
		CHECK(got.Priority == taken[i]);
	}
}

CASE(truncation) {
	MQMD sent = put(0, "longer than four");
	memset(body, '#', 8);
	WARNS(MQRC_TRUNCATED_MSG_FAILED, MQGET, c, q, fresh(), GMO(0), 4, body, &length);
	CHECK(length == 16 && SAME(got.MsgId, sent.MsgId) && memcmp(body, "long####", 8) == 0);
	WARNS(MQRC_TRUNCATED_MSG_ACCEPTED, MQGET, c, q, &got, GMO(MQGMO_ACCEPT_TRUNCATED_MSG), 0, NULL, &length);
	CHECK(length == 16 && got.BackoutCount == 0 && depth() == 0);
}

CASE(long_bodies) {
	const MQLONG sizes[] = {256 << 10, (256 << 10) + 1, 5 * (64 << 10), 4000000};
	for (size_t i = 0; i < 4; i++) {
		unsigned char *sent = malloc((size_t)sizes[i]);
		unsigned char *taken = malloc((size_t)sizes[i]);
		CHECK(sent != NULL && taken != NULL);
		for (MQLONG at = 0; at < sizes[i]; at++) {
			sent[at] = (unsigned char)(at % 251);
		}
		OK(MQPUT, c, q, fresh(), PMO(0), sizes[i], sent);
		const MQLONG ways[] = {MQGMO_BROWSE_FIRST, 0};
		for (size_t way = 0; way < 2; way++) {
			memset(taken, 0, (size_t)sizes[i]);
			OK(MQGET, c, q, fresh(), GMO(ways[way]), sizes[i], taken, &length);
			CHECK(length == sizes[i] && memcmp(sent, taken, (size_t)length) == 0);
		}
		free(sent);
		free(taken);
	}
	char *too_long = calloc(5, 1 << 20);
	FAILS(MQRC_MSG_TOO_BIG_FOR_Q, MQPUT, c, q, fresh(), PMO(0), 5 << 20, too_long);
	free(too_long);
	put(0, "after");
	EXPECT(q, 0, "after");
}

CASE(matching) {
	put(0, "first");
	MQMD by_id = put(0, "by id");
	MQMD by_correl_id = put(MQPMO_NEW_CORREL_ID, "by correlation");
	MQMD own = text_descriptor();
	SET_ID(own.MsgId, "own");
	OK(MQPUT, c, q, &own, PMO(0), TEXT("by own id"));
	MQGMO first_version = {MQGMO_DEFAULT};
	OK(MQGET, c, q, &own, &first_version, sizeof(body), body, &length);
	CHECK(BODY_IS("by own id"));
	memcpy(fresh()->CorrelId, by_correl_id.CorrelId, sizeof(got.CorrelId));
	OK(MQGET, c, q, &got, GMO(0), sizeof(body), body, &length);
	CHECK(BODY_IS("by correlation"));
	OK(MQGET, c, q, &by_id, GMO(0), sizeof(body), body, &length);
	CHECK(BODY_IS("by id"));
	MQGMO *gmo = GMO(MQGMO_WAIT);
	gmo->WaitInterval = 1;
	FAILS(MQRC_NO_MSG_AVAILABLE, MQGET, c, q, &by_id, gmo, sizeof(body), body, &length);
	gmo->MatchOptions = MQMO_NONE;
	OK(MQGET, c, q, &by_id, gmo, sizeof(body), body, &length);
	CHECK(BODY_IS("first"));
}

CASE(browsing) {
	FAILS(MQRC_NO_MSG_UNDER_CURSOR, MQGET, ANY(q, GMO(MQGMO_MSG_UNDER_CURSOR)));
	char number[16];
	for (int i = 0; i < 600; i++) { // which is more than two pages
		snprintf(number, sizeof(number), "%d", i);
		put(MQPMO_SYNCPOINT, number);
	}
	OK(MQCMIT, c);
	MQGMO *by_token = GMO(MQGMO_BROWSE_FIRST);
	OK(MQGET, ANY(q, by_token));
	for (int i = 1; i < 600; i++) {
		snprintf(number, sizeof(number), "%d", i);
		WARNS(MQRC_TRUNCATED_MSG_FAILED, MQGET, c, q, fresh(), GMO(MQGMO_BROWSE_NEXT), 0, NULL, &length);
		EXPECT(q, MQGMO_BROWSE_NEXT, number);
		if (i % 100 == 0) {
			EXPECT(q, MQGMO_BROWSE_MSG_UNDER_CURSOR, number);
			EXPECT(q, MQGMO_MSG_UNDER_CURSOR, number);
			FAILS(MQRC_NO_MSG_UNDER_CURSOR, MQGET, ANY(q, GMO(MQGMO_MSG_UNDER_CURSOR)));
		}
	}
	EXPECT_NONE(q, MQGMO_BROWSE_NEXT);
	put(0, "later");
	EXPECT(q, MQGMO_BROWSE_NEXT | MQGMO_WAIT, "later");
	by_token->Options = 0;
	by_token->MatchOptions = MQMO_MATCH_MSG_TOKEN;
	MQGMO again = *by_token;
	OK(MQGET, ANY(q, by_token));
	CHECK(BODY_IS("0"));
	FAILS(MQRC_NO_MSG_AVAILABLE, MQGET, ANY(q, &again));
	EXPECT(q, MQGMO_BROWSE_FIRST, "1");
	CHECK(depth() == 595);
}

static void put_in_group(MQHOBJ handle, MQLONG flags, const char *s) {
	fresh()->MsgFlags = flags;
	OK(MQPUT, c, handle, &got, PMO(MQPMO_LOGICAL_ORDER), TEXT(s));
}

CASE(groups) {
	MQHOBJ other = open_queue(c, name, MQOO_OUTPUT);
	put_in_group(q, MQMF_MSG_IN_GROUP, "a1");
	put_in_group(other, MQMF_MSG_IN_GROUP, "b1");
	FAILS(MQRC_INCOMPLETE_GROUP, MQPUT, c, q, fresh(), PMO(MQPMO_LOGICAL_ORDER), TEXT("x"));
	put_in_group(other, MQMF_LAST_MSG_IN_GROUP, "b2");
	put_in_group(other, MQMF_NONE, "alone");
	put_in_group(q, MQMF_LAST_MSG_IN_GROUP, "a2");
	const char *order[] = {"a1", "a2", "b1", "b2", "alone"};
	for (size_t i = 0; i < 5; i++) {
		MQGMO *gmo = GMO(MQGMO_LOGICAL_ORDER);
		OK(MQGET, ANY(q, gmo));
		CHECK(BODY_IS(order[i]) && gmo->GroupStatus == "GLGL "[i]);
	}
	put(0, "no group");
	fresh()->MsgFlags = MQMF_MSG_IN_GROUP;
	SET_ID(got.GroupId, "it's text");
	MQMD sent = got;
	OK(MQPUT, c, q, &sent, PMO(0), TEXT("by group"));
	MQGMO *gmo = GMO(0);
	gmo->MatchOptions = MQMO_MATCH_GROUP_ID | MQMO_MATCH_MSG_SEQ_NUMBER;
	OK(MQGET, c, q, &got, gmo, sizeof(body), body, &length);
	CHECK(BODY_IS("by group"));
}

CASE(conversion) {
	static const struct {
		MQLONG ccsid, encoding, size;
		const char *bytes;
	} forms[] = {
		{1208, MQENC_NATIVE, 4, "A\xc3\xa9["},
		{1200, 0x111, 6, "\0A\0\xe9\0["},
		{1200, 0x222, 6, "A\0\xe9\0[\0"},
		{819, MQENC_NATIVE, 3, "A\xe9["},
		{1252, MQENC_NATIVE, 3, "A\xe9["},
		{37, 0x311, 3, "\xc1\x51\xba"},
		{500, 0x311, 3, "\xc1\x51\x4a"},
		{1047, 0x311, 3, "\xc1\x51\xad"},
		{1140, 0x311, 3, "\xc1\x51\xba"},
		{273, 0x311, 3, "\xc1\x51\x63"},
	};
	enum { FORMS = sizeof(forms) / sizeof(forms[0]) };
	for (size_t i = 0; i < FORMS * FORMS; i++) {
		size_t from = i / FORMS;
		size_t to = i % FORMS;
		fresh()->CodedCharSetId = forms[from].ccsid;
		got.Encoding = forms[from].encoding;
		OK(MQPUT, c, q, &got, PMO(0), forms[from].size, (void *)forms[from].bytes);
		fresh()->CodedCharSetId = forms[to].ccsid;
		got.Encoding = forms[to].encoding;
		OK(MQGET, c, q, &got, GMO(MQGMO_CONVERT), sizeof(body), body, &length);
		CHECK(length == forms[to].size && memcmp(body, forms[to].bytes, (size_t)length) == 0);
		CHECK(got.CodedCharSetId == forms[to].ccsid);
	}
}

CASE(conversion_fails) {
	const MQLONG ccsids[] = {819, 4242};
	const MQLONG reasons[] = {MQRC_NOT_CONVERTED, MQRC_TARGET_CCSID_ERROR};
	for (size_t i = 0; i < 2; i++) {
		put(0, "5 \xe2\x82\xac");
		fresh()->CodedCharSetId = ccsids[i];
		WARNS(reasons[i], MQGET, c, q, &got, GMO(MQGMO_CONVERT), sizeof(body), body, &length);
		CHECK(BODY_IS("5 \xe2\x82\xac") && got.CodedCharSetId == 1208);
	}
	OK(MQPUT, c, q, &(MQMD){MQMD_DEFAULT}, PMO(0), TEXT("bytes"));
	fresh()->CodedCharSetId = 37;
	WARNS(MQRC_FORMAT_ERROR, MQGET, c, q, &got, GMO(MQGMO_CONVERT), sizeof(body), body, &length);
	CHECK(BODY_IS("bytes"));
}

CASE(reports) {
	MQOD od = queue_named("TEMPORARY");
	MQHOBJ news = 0;
	OK(MQOPEN, c, &od, MQOO_INPUT_EXCLUSIVE, &news);
	MQMD md = text_descriptor();
	md.Report = MQRO_COA | MQRO_COD_WITH_DATA;
	md.Persistence = MQPER_NOT_PERSISTENT;
	FAILS(MQRC_MISSING_REPLY_TO_Q, MQPUT, c, q, &md, PMO(0), TEXT("watched"));
	memcpy(md.ReplyToQ, od.ObjectName, sizeof(md.ReplyToQ));
	SET_ID(md.MsgId, "own");
	SET_ID(md.CorrelId, "correlation");
	OK(MQPUT, c, q, &md, PMO(0), TEXT("watched"));
	EXPECT(news, MQGMO_WAIT, "");
	CHECK(got.MsgType == MQMT_REPORT && got.Feedback == MQFB_COA && IS_ID(got.CorrelId, "own"));
	EXPECT(q, 0, "watched");
	EXPECT(news, MQGMO_WAIT, "watched");
	CHECK(got.Feedback == MQFB_COD && IS(got.Format, MQFMT_STRING));
	md.Report = MQRO_EXPIRATION | MQRO_PASS_CORREL_ID | MQRO_PASS_MSG_ID;
	md.Expiry = 1;
	OK(MQPUT, c, q, &md, PMO(0), TEXT("brief"));
	EXPECT(news, MQGMO_WAIT, "");
	CHECK(got.Feedback == MQFB_EXPIRATION && IS_ID(got.CorrelId, "correlation") && IS_ID(got.MsgId, "own"));
}

CASE(dead_letters) {
	MQHOBJ fussy = open_queue(c, "FUSSY", EVERYTHING);
	MQHOBJ dead = open_queue(c, "SYSTEM.DEAD.LETTER.QUEUE", MQOO_INPUT_SHARED);
	fresh()->CodedCharSetId = 819;
	OK(MQPUT, c, fussy, &got, PMO(0), TEXT("poison"));
	EXPECT(fussy, MQGMO_SYNCPOINT, "poison");
	OK(MQBACK, c);
	OK(MQGET, ANY(dead, GMO(MQGMO_WAIT)));
	MQDLH dlh;
	memcpy(&dlh, body, sizeof(dlh));
	CHECK(IS(got.Format, MQFMT_DEAD_LETTER_HEADER) && length == sizeof(dlh) + 6);
	CHECK(IS(dlh.StrucId, MQDLH_STRUC_ID) && dlh.Reason == MQRC_BACKOUT_THRESHOLD_REACHED);
	CHECK(IS(dlh.DestQName, "FUSSY") && IS(dlh.DestQMgrName, "QM1") && IS(dlh.Format, MQFMT_STRING));
	CHECK(dlh.CodedCharSetId == 819 && memcmp(body + sizeof(dlh), "poison", 6) == 0);
}
