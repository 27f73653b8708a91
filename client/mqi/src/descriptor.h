// The MQMD, to and from a message's own fields.
#pragma once

#include "wire.h"

// check_descriptor refuses one that cannot be put. It may return a warning.
outcome check_descriptor(const MQMD *md);

// describe_message sets a message's fields from a descriptor, whose memory they share. reply_to is for that address.
void describe_message(message *m, const MQMD *md, buffer *reply_to);

// fill_descriptor sets all but the id and the version, for a body that has not been converted.
void fill_descriptor(MQMD *md, const delivery *d, span body);

// stamp writes a time, in microseconds since 1970, as a date and a time of day in UTC.
void stamp(int64_t microseconds, MQCHAR8 date, MQCHAR8 time_of_day);

// write_dead_letter_header appends an MQDLH for what the descriptor describes, which then describes the whole.
void write_dead_letter_header(buffer *b, const message *m, span manager, MQMD *md);

#define TENTH UINT64_C(100000000) // of a second, in nanoseconds
