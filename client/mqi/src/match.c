#include "match.h"

enum {
	MATCHES = MQMO_MATCH_MSG_ID | MQMO_MATCH_CORREL_ID | MQMO_MATCH_GROUP_ID | MQMO_MATCH_MSG_SEQ_NUMBER |
			  MQMO_MATCH_OFFSET | MQMO_MATCH_MSG_TOKEN,
	// A token is too short for an id, so it has a place among the last ids browsed, and the end of that one.
	TOKENS = 4096,
	ID_END_AT = ID_SIZE - sizeof(uint64_t),
};

void issue_token(connection *c, MQBYTE16 token) {
	const uint8_t *id = c->delivery.message.id;
	size_t at = c->browses % TOKENS * ID_SIZE;
	if (at == c->browsed.length) {
		append(&c->browsed, span_of(id, ID_SIZE));
	}
	if (at < c->browsed.length) {
		memcpy(c->browsed.data + at, id, ID_SIZE);
		c->browses++;
		memcpy(token, &c->browses, sizeof(uint64_t));
		memcpy(token + sizeof(uint64_t), id + ID_END_AT, sizeof(uint64_t));
	}
}

static outcome redeem_token(const connection *c, const MQBYTE16 token, uint8_t *id) {
	uint64_t serial;
	memcpy(&serial, token, sizeof(serial));
	span kept = first(after(content(&c->browsed), (serial - 1) % TOKENS * ID_SIZE), ID_SIZE);
	if (serial == 0 || serial > c->browses || c->browses - serial >= TOKENS ||
		!equal(after(kept, ID_END_AT), span_of(token + sizeof(serial), sizeof(uint64_t)))) {
		return explain(MQRC_MSG_TOKEN_ERROR, "a token must be from one of this connection's last %d browses", TOKENS);
	}
	fill(id, ID_SIZE, kept, 0);
	return 0;
}

static void begin_term(buffer *where) { append(where, text(where->length > 0 ? " AND " : "")); }

static void append_id(buffer *where, span id) {
	append(where, text("'ID:"));
	append_hex(where, id);
	append_byte(where, '\'');
}

// A selector sees an id that is printable as itself, and any other in hex.
static void require_group(buffer *where, span id) {
	begin_term(where);
	append(where, text("JMSXGroupID IN ("));
	append_id(where, id);
	bool is_printable = is_utf8(id);
	for (size_t i = 0; i < id.length; i++) {
		is_printable &= id.data[i] >= ' ';
	}
	if (is_printable) {
		append(where, text(", '"));
		for (size_t i = 0; i < id.length; i++) {
			append(where, id.data[i] == '\'' ? text("''") : span_of(&id.data[i], 1));
		}
		append_byte(where, '\'');
	}
	append_byte(where, ')');
}

static void require_seq(buffer *where, int64_t seq) {
	begin_term(where);
	append_format(where, "(JMSXGroupSeq = %lld%s)", (long long)seq, seq == 1 ? " OR JMSXGroupSeq IS NULL" : "");
}

static void require_place(buffer *where, const MQMD *md, MQLONG options, bool in_order, const group *in) {
	if (in_order && in->seq != 0) {
		require_group(where, trim_zeros(BYTES_IN(in->id)));
		require_seq(where, in->seq + 1LL);
		return;
	}
	if ((options & MQMO_MATCH_GROUP_ID) && !is_zero(BYTES_IN(md->GroupId))) {
		require_group(where, trim_zeros(BYTES_IN(md->GroupId)));
	}
	if (in_order || (options & MQMO_MATCH_MSG_SEQ_NUMBER)) {
		require_seq(where, in_order ? 1 : md->MsgSeqNumber);
	}
}

static void allow_own_id(match *m) {
	m->has_second = true;
	append(&m->second_where, content(&m->where));
	begin_term(&m->second_where);
	append(&m->second_where, text("(JMSMessageID = "));
	append_id(&m->second_where, BYTES_IN(m->id));
	append(&m->second_where, text(" OR BargeOwnID = "));
	append_id(&m->second_where, BYTES_IN(m->id));
	append_byte(&m->second_where, ')');
	m->second = (selection){.correl_id = m->selection.correl_id, .where = content(&m->second_where)};
}

outcome match_make(match *m, const connection *c, const object *o, const MQMD *md, const MQGMO *gmo, const group *in) {
	MQLONG options = gmo->MatchOptions;
	bool in_order = (gmo->Options & MQGMO_LOGICAL_ORDER) != 0;
	if (options & ~MATCHES) {
		return MQRC_MATCH_OPTIONS_ERROR;
	}
	if ((options & MQMO_MATCH_OFFSET) && md->Offset != 0) {
		return MQRC_SEGMENTS_NOT_SUPPORTED;
	}
	if (o->selector.length > 0) {
		append_format(&m->where, "(%.*s)", SPAN(content(&o->selector)));
	}
	require_place(&m->where, md, options, in_order, in);
	m->selection.where = content(&m->where);
	if ((options & MQMO_MATCH_CORREL_ID) && !is_zero(BYTES_IN(md->CorrelId))) {
		SET_BYTES(m->correl_id, BYTES_IN(md->CorrelId));
		m->selection.correl_id = BYTES_IN(m->correl_id);
	}
	if ((options & MQMO_MATCH_MSG_TOKEN) && !is_zero(BYTES_IN(gmo->MsgToken))) {
		TRY(redeem_token(c, gmo->MsgToken, m->id));
		m->selection.id = BYTES_IN(m->id);
	} else if ((options & MQMO_MATCH_MSG_ID) && !is_zero(BYTES_IN(md->MsgId))) {
		SET_BYTES(m->id, BYTES_IN(md->MsgId));
		m->selection.id = BYTES_IN(m->id);
		if (c->link.features & SELECTORS) {
			allow_own_id(m);
		}
	}
	return buffer_outcome(&m->where) | buffer_outcome(&m->second_where);
}

void match_free(match *m) {
	buffer_free(&m->where);
	buffer_free(&m->second_where);
}
