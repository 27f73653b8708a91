// A property's value, between the text that Barge keeps and the memory of a program.
#pragma once

#include "wire.h"

// value_type_of reports whether an MQTYPE_* is one of a value.
bool value_type_of(MQLONG mq_type, value_type *type);
MQLONG mq_type_of(value_type type);

// value_to_text appends the text of what a program has in memory.
outcome value_to_text(buffer *b, value_type type, span memory);

// value_from_text appends what a program is to have in memory.
outcome value_from_text(buffer *b, value_type type, span written);

// may_convert reports whether a value of one type may be read as another, as in JMS.
bool may_convert(value_type from, value_type to);
