// Properties as an MQRFH2 ahead of a body. The name a.b is <a><b>, and a name with no dot is in <usr>.
#pragma once

#include "properties.h"

// rfh2_take moves any MQRFH2s at the start of data to a list. The descriptor then describes what is left.
outcome rfh2_take(properties *list, MQMD *md, span *data);

// rfh2_write appends one for what the descriptor describes, which then describes the whole. It leaves out a
// property whose name XML does not allow, and writes nothing if there are no others.
void rfh2_write(buffer *b, const property *items, size_t count, MQMD *md);
