// The caller's structures. Each is copied in and out by the length of the version that it states, so
// that no byte beyond that is touched, and so that it need not be aligned.
#pragma once

#include "base.h"

enum { MAX_VERSIONS = 13 };

typedef struct {
	const char *name;
	const char *id; // NULL for the MQCD, which has none
	size_t version_at;
	MQLONG error;
	size_t lengths[MAX_VERSIONS];
} shape;

extern const shape BMHO, BO, CBD, CD, CMHO, CNO, CSP, CTLO, DMHO, DMPO, GMO, IMPO, MD, MHBO, OD, PD, PMO, SCO, SD, SMPO,
	STS;

// copy_in leaves alone the fields of own that the caller's version lacks.
outcome copy_in(const shape *s, const void *callers, void *own);

// copy_out is for a structure that copy_in has accepted.
void copy_out(const shape *s, void *callers, const void *own);

// located returns what a structure points to, by a pointer or else by an offset from its start, or NULL.
void *located(const void *structure, void *pointer, MQLONG offset);

// string_in reads an MQCHARV that is in, or was copied from, a caller's structure.
outcome string_in(const void *structure, const MQCHARV *field, MQLONG error, span *string);

// string_out writes as much as fits, and reports whether all did.
bool string_out(void *structure, MQCHARV *field, span string);

// check_buffer refuses a length or an address that no buffer has.
outcome check_buffer(const void *data, MQLONG length);
