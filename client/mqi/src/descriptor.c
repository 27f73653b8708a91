#include "descriptor.h"

#include <time.h>

#include "charset.h"

// A message with no format may be text. One that a program has put with none says that it is not.
#define NO_FORMAT "MQNONE"

enum {
	KNOWN_REPORTS = MQRO_EXCEPTION_WITH_FULL_DATA | MQRO_EXPIRATION_WITH_FULL_DATA | MQRO_COA_WITH_FULL_DATA |
					MQRO_COD_WITH_FULL_DATA | MQRO_PAN | MQRO_NAN | MQRO_PASS_MSG_ID | MQRO_PASS_CORREL_ID |
					MQRO_DISCARD_MSG | MQRO_PASS_DISCARD_AND_EXPIRY,
	FULL_DATA = (MQRO_EXCEPTION_WITH_FULL_DATA ^ MQRO_EXCEPTION_WITH_DATA) |
				(MQRO_EXPIRATION_WITH_FULL_DATA ^ MQRO_EXPIRATION_WITH_DATA) |
				(MQRO_COA_WITH_FULL_DATA ^ MQRO_COA_WITH_DATA) | (MQRO_COD_WITH_FULL_DATA ^ MQRO_COD_WITH_DATA),
	IN_GROUP = MQMF_MSG_IN_GROUP | MQMF_LAST_MSG_IN_GROUP,
	SEGMENTS = MQMF_SEGMENT | MQMF_LAST_SEGMENT,
	MAX_PRIORITY = 9,
	MAX_EXPIRY = 999999999,
};

static const struct {
	MQLONG option;
	uint8_t event;
} reports[] = {
	{MQRO_COA, ON_ARRIVAL}, {MQRO_COD, ON_DELIVERY}, {MQRO_EXPIRATION, ON_EXPIRY}, {MQRO_EXCEPTION, ON_EXCEPTION}};

static uint8_t events_in(const MQMD *md) {
	uint8_t events = 0;
	for (size_t i = 0; i < COUNT(reports) && md->MsgType != MQMT_REPORT; i++) {
		events |= md->Report & reports[i].option ? reports[i].event : 0;
	}
	return events;
}

static outcome check_ranges(const MQMD *md) {
	if (md->MsgType < MQMT_SYSTEM_FIRST || md->MsgType > MQMT_APPL_LAST) {
		return MQRC_MSG_TYPE_ERROR;
	}
	if (md->Expiry != MQEI_UNLIMITED && (md->Expiry < 1 || md->Expiry > MAX_EXPIRY)) {
		return MQRC_EXPIRY_ERROR;
	}
	if (md->Feedback < 0 || md->Feedback > MQFB_APPL_LAST) {
		return MQRC_FEEDBACK_ERROR;
	}
	if (md->Priority < MQPRI_PRIORITY_AS_Q_DEF) {
		return MQRC_PRIORITY_ERROR;
	}
	return md->Persistence < 0 || md->Persistence > MQPER_PERSISTENCE_AS_Q_DEF ? MQRC_PERSISTENCE_ERROR : 0;
}

outcome check_descriptor(const MQMD *md) {
	TRY(check_ranges(md));
	if (md->MsgFlags & SEGMENTS) {
		return explain(MQRC_SEGMENTS_NOT_SUPPORTED, "segments are left out: put the message whole");
	}
	if (md->MsgFlags & ~(IN_GROUP | MQMF_SEGMENTATION_ALLOWED)) {
		return MQRC_MSG_FLAGS_ERROR;
	}
	if ((md->MsgFlags & IN_GROUP) && md->MsgSeqNumber < 1) {
		return MQRC_MSG_SEQ_NUMBER_ERROR;
	}
	if (md->Report & ~KNOWN_REPORTS & MQRO_REJECT_UNSUP_MASK) {
		return MQRC_REPORT_OPTIONS_ERROR;
	}
	if ((md->MsgType == MQMT_REQUEST || events_in(md) != 0) && NAME_IN(md->ReplyToQ).length == 0) {
		return MQRC_MISSING_REPLY_TO_Q;
	}
	if (md->Report & (~KNOWN_REPORTS | FULL_DATA)) {
		return explain(WARNING(MQRC_UNKNOWN_REPORT_OPTION), "a report has 100 bytes of the data at most");
	}
	return md->Priority > MAX_PRIORITY ? WARNING(MQRC_PRIORITY_EXCEEDS_MAXIMUM) : 0;
}

static span unless_zero(span id) { return is_zero(id) ? (span){0} : id; }

void describe_message(message *m, const MQMD *md, buffer *reply_to) {
	span queue = NAME_IN(md->ReplyToQ);
	span manager = NAME_IN(md->ReplyToQMgr);
	append(reply_to, queue);
	if (queue.length > 0 && manager.length > 0) {
		append_byte(reply_to, '@');
		append(reply_to, manager);
	}
	m->reply_to = content(reply_to);
	m->priority = md->Priority < 0 ? 0 : (uint8_t)least((size_t)md->Priority, MAX_PRIORITY);
	m->correl_id = unless_zero(BYTES_IN(md->CorrelId));
	m->reports = events_in(md);
	m->header = (header){
		.format = NAME_IN(md->Format),
		.ccsid = (uint32_t)form_of(md->CodedCharSetId, md->Encoding).ccsid,
		.encoding = (uint32_t)md->Encoding,
		.kind = (uint32_t)md->MsgType,
		.feedback = (uint32_t)md->Feedback,
		.report_options = (uint32_t)md->Report,
		.own_id = unless_zero(BYTES_IN(md->MsgId)),
		.app_name = NAME_IN(md->PutApplName),
		.app_type = (uint32_t)md->PutApplType,
		.identity = NAME_IN(md->ApplIdentityData),
		.origin_data = NAME_IN(md->ApplOriginData),
		.accounting_token = trim_zeros(BYTES_IN(md->AccountingToken)),
		.stated_user = NAME_IN(md->UserIdentifier),
		.may_be_segmented = (md->MsgFlags & MQMF_SEGMENTATION_ALLOWED) != 0,
	};
	if (m->header.format.length == 0) {
		m->header.format = text(NO_FORMAT);
	}
	if (NAME_IN(md->PutDate).length > 0) {
		m->header.stated_time = span_of((const uint8_t *)md + offsetof(MQMD, PutDate), 2 * sizeof(MQCHAR8));
	}
	if (md->MsgFlags & IN_GROUP) {
		m->header.group_id = trim_zeros(BYTES_IN(md->GroupId));
		m->header.group_seq = (uint32_t)md->MsgSeqNumber;
		m->header.last_in_group = (md->MsgFlags & MQMF_LAST_MSG_IN_GROUP) != 0;
	}
}

static void write_digits(MQCHAR *to, size_t count, int64_t n) {
	for (; count > 0; n /= 10) {
		to[--count] = (MQCHAR)('0' + n % 10);
	}
}

void stamp(int64_t microseconds, MQCHAR8 date, MQCHAR8 time_of_day) {
	microseconds = microseconds < 0 ? 0 : microseconds;
	time_t seconds = microseconds / 1000000;
	struct tm t = {0};
	gmtime_r(&seconds, &t);
	write_digits(date, sizeof(MQCHAR8), (t.tm_year + 1900LL) * 10000 + (t.tm_mon + 1) * 100 + t.tm_mday);
	write_digits(time_of_day, sizeof(MQCHAR8),
		t.tm_hour * 1000000 + t.tm_min * 10000 + t.tm_sec * 100 + microseconds / 10000 % 100);
}

static void fill_context(MQMD *md, const message *m) {
	const header *h = &m->header;
	SET_NAME(md->UserIdentifier, h->stated_user.length > 0 ? h->stated_user : m->user);
	SET_BYTES(md->AccountingToken, h->accounting_token);
	SET_NAME(md->ApplIdentityData, h->identity);
	md->PutApplType = (MQLONG)h->app_type;
	SET_NAME(md->PutApplName, h->app_name);
	SET_NAME(md->ApplOriginData, h->origin_data);
	if (h->stated_time.length > 0) {
		SET_NAME(md->PutDate, h->stated_time);
		SET_NAME(md->PutTime, after(h->stated_time, sizeof(md->PutDate)));
	} else {
		stamp(m->put_time, md->PutDate, md->PutTime);
	}
}

// An id that does not fit keeps its start and ends in its FNV-1a, as in the manager's wire.ShortID.
static void set_id(MQBYTE24 to, span id) {
	id = trim_zeros(id);
	memset(to, 0, ID_SIZE);
	uint64_t sum = UINT64_C(0xcbf29ce484222325);
	for (size_t i = 0; i < id.length; i++) {
		sum = (sum ^ id.data[i]) * UINT64_C(0x100000001b3);
		if (i < ID_SIZE) {
			to[i] = id.data[i];
		}
	}
	for (size_t i = 0; id.length > ID_SIZE && i < sizeof(sum); i++) {
		to[ID_SIZE - 1 - i] = (MQBYTE)(sum >> 8 * i);
	}
}

void fill_descriptor(MQMD *md, const delivery *d, span body) {
	const message *m = &d->message;
	const header *h = &m->header;
	md->Report = (MQLONG)h->report_options;
	for (size_t i = 0; i < COUNT(reports); i++) {
		md->Report |= m->reports & reports[i].event ? reports[i].option : 0;
	}
	md->MsgType = h->kind != 0 ? (MQLONG)h->kind : MQMT_DATAGRAM;
	md->Expiry = d->lifetime == 0 ? MQEI_UNLIMITED : (MQLONG)least((d->lifetime - 1) / TENTH + 1, MAX_EXPIRY);
	md->Feedback = (MQLONG)h->feedback;
	md->Encoding = h->encoding != 0 ? (MQLONG)h->encoding : MQENC_NATIVE;
	md->CodedCharSetId = ccsid_of(h);
	span format = is(h->format, NO_FORMAT) ? (span){0} : h->format;
	SET_NAME(md->Format, h->format.length == 0 && is_text(h, body) ? text(MQFMT_STRING) : format);
	md->Priority = m->priority;
	md->Persistence = m->persistent ? MQPER_PERSISTENT : MQPER_NOT_PERSISTENT;
	set_id(md->MsgId, h->own_id.length > 0 ? h->own_id : BYTES_IN(m->id));
	set_id(md->CorrelId, m->correl_id);
	md->BackoutCount = (MQLONG)least(d->backouts, UINT16_MAX);
	span reply_to = m->reply_to;
	SET_NAME(md->ReplyToQ, cut(&reply_to, '@'));
	SET_NAME(md->ReplyToQMgr, reply_to.length > 0 ? reply_to : m->origin);
	fill_context(md, m);
	SET_BYTES(md->GroupId, h->group_id);
	md->MsgSeqNumber = h->group_seq != 0 ? (MQLONG)h->group_seq : 1;
	md->Offset = 0;
	md->MsgFlags = (h->group_id.length > 0 ? MQMF_MSG_IN_GROUP : 0) | (h->last_in_group ? MQMF_LAST_MSG_IN_GROUP : 0) |
				   (h->may_be_segmented ? MQMF_SEGMENTATION_ALLOWED : 0);
	md->OriginalLength = MQOL_UNDEFINED;
}

void write_dead_letter_header(buffer *b, const message *m, span manager, MQMD *md) {
	MQDLH dlh = {MQDLH_DEFAULT};
	span destination = m->destination;
	dlh.Reason = (MQLONG)m->dead_reason;
	SET_NAME(dlh.DestQName, cut(&destination, '@'));
	SET_NAME(dlh.DestQMgrName, destination.length > 0 ? destination : manager);
	dlh.Encoding = md->Encoding;
	dlh.CodedCharSetId = md->CodedCharSetId;
	SET_BYTES(dlh.Format, BYTES_IN(md->Format));
	dlh.PutApplType = MQAT_QMGR;
	SET_NAME(dlh.PutApplName, m->dead_channel.length > 0 ? m->dead_channel : manager);
	stamp(m->dead_time, dlh.PutDate, dlh.PutTime);
	append(b, span_of(&dlh, sizeof(dlh)));
	SET_NAME(md->Format, text(MQFMT_DEAD_LETTER_HEADER));
	md->CodedCharSetId = UTF8_CCSID;
	md->Encoding = MQENC_NATIVE;
}
