#include "structure.h"

#include <stdio.h>

enum { ID_LENGTH = 4, MAX_STRING = 10240 };

#define SHAPE(name, ...) \
	const shape name = {"MQ" #name, MQ##name##_STRUC_ID, ID_LENGTH, MQRC_##name##_ERROR, {__VA_ARGS__}}

SHAPE(BMHO, MQBMHO_LENGTH_1);
SHAPE(BO, MQBO_LENGTH_1);
SHAPE(CBD, MQCBD_LENGTH_1);
SHAPE(CMHO, MQCMHO_LENGTH_1);
SHAPE(CNO, MQCNO_LENGTH_1, MQCNO_LENGTH_2, MQCNO_LENGTH_3, MQCNO_LENGTH_4, MQCNO_LENGTH_5, MQCNO_LENGTH_6,
	MQCNO_LENGTH_7, MQCNO_LENGTH_8);
SHAPE(CSP, MQCSP_LENGTH_1, MQCSP_LENGTH_2, MQCSP_LENGTH_3);
SHAPE(CTLO, MQCTLO_LENGTH_1);
SHAPE(DMHO, MQDMHO_LENGTH_1);
SHAPE(DMPO, MQDMPO_LENGTH_1);
SHAPE(GMO, MQGMO_LENGTH_1, MQGMO_LENGTH_2, MQGMO_LENGTH_3, MQGMO_LENGTH_4);
SHAPE(IMPO, MQIMPO_LENGTH_1);
SHAPE(MD, MQMD_LENGTH_1, MQMD_LENGTH_2);
SHAPE(MHBO, MQMHBO_LENGTH_1);
SHAPE(OD, MQOD_LENGTH_1, MQOD_LENGTH_2, MQOD_LENGTH_3, MQOD_LENGTH_4);
SHAPE(PD, MQPD_LENGTH_1);
SHAPE(PMO, MQPMO_LENGTH_1, MQPMO_LENGTH_2, MQPMO_LENGTH_3);
SHAPE(SCO, MQSCO_LENGTH_1, MQSCO_LENGTH_2, MQSCO_LENGTH_3, MQSCO_LENGTH_4, MQSCO_LENGTH_5, MQSCO_LENGTH_6,
	MQSCO_LENGTH_7);
SHAPE(SD, MQSD_LENGTH_1);
SHAPE(SMPO, MQSMPO_LENGTH_1);
SHAPE(STS, MQSTS_LENGTH_1, MQSTS_LENGTH_2);

const shape CD = {"MQCD", NULL, offsetof(MQCD, Version), MQRC_CD_ERROR,
	{MQCD_LENGTH_1, MQCD_LENGTH_2, MQCD_LENGTH_3, MQCD_LENGTH_4, MQCD_LENGTH_5, MQCD_LENGTH_6, MQCD_LENGTH_7,
		MQCD_LENGTH_8, MQCD_LENGTH_9, MQCD_LENGTH_10, MQCD_LENGTH_11, MQCD_LENGTH_12, MQCD_LENGTH_13}};

static uint32_t version_of(const shape *s, const void *structure) {
	uint32_t version;
	memcpy(&version, (const uint8_t *)structure + s->version_at, sizeof(version));
	return version;
}

static size_t length_at(const shape *s, uint32_t version) {
	return version >= 1 && version <= MAX_VERSIONS ? s->lengths[version - 1] : 0;
}

outcome copy_in(const shape *s, const void *callers, void *own) {
	if (callers == NULL || (s->id != NULL && memcmp(callers, s->id, ID_LENGTH) != 0)) {
		return explain(s->error, "that is not an %s: start from %s_DEFAULT", s->name, s->name);
	}
	uint32_t version = version_of(s, callers);
	size_t length = length_at(s, version);
	if (length > 0) {
		memcpy(own, callers, length);
		return 0;
	}
	if (length_at(s, __builtin_bswap32(version)) > 0) {
		// Nothing in such a program can work, so it is told unasked.
		(void)fputs(
			"barge: this program's integers are big-endian: compile it with -fbinary-byteorder=native\n", stderr);
	}
	return explain(s->error, "an %s has no version %u", s->name, version);
}

void copy_out(const shape *s, void *callers, const void *own) {
	memcpy(callers, own, length_at(s, version_of(s, own)));
}

void *located(const void *structure, void *pointer, MQLONG offset) {
	return pointer != NULL || offset == 0 ? pointer : (void *)((const uint8_t *)structure + offset);
}

outcome string_in(const void *structure, const MQCHARV *field, MQLONG error, span *string) {
	const char *start = located(structure, field->VSPtr, field->VSOffset);
	*string = (span){0};
	if (field->VSLength == 0) {
		return 0;
	}
	if (start == NULL || field->VSLength < MQVS_NULL_TERMINATED) {
		return explain(error, "an MQCHARV has a length of %d, and needs a VSPtr or a VSOffset", field->VSLength);
	}
	size_t length = field->VSLength == MQVS_NULL_TERMINATED ? strnlen(start, MAX_STRING + 1) : (size_t)field->VSLength;
	if (length > MAX_STRING) {
		return explain(error, "an MQCHARV may have %d bytes at most", MAX_STRING);
	}
	*string = span_of(start, strnlen(start, length));
	return 0;
}

bool string_out(void *structure, MQCHARV *field, span string) {
	void *start = located(structure, field->VSPtr, field->VSOffset);
	size_t room = start != NULL && field->VSBufSize > 0 ? (size_t)field->VSBufSize : 0;
	if (room > 0) {
		fill(start, least(room, string.length), string, 0);
	}
	field->VSLength = (MQLONG)string.length;
	return room == 0 || string.length <= room;
}

outcome check_buffer(const void *data, MQLONG length) {
	if (length < 0) {
		return MQRC_BUFFER_LENGTH_ERROR;
	}
	return data == NULL && length > 0 ? MQRC_BUFFER_ERROR : 0;
}
