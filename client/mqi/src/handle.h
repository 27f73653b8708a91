// Message handles, which hold properties on their way to and from messages.
#pragma once

#include "properties.h"

// is_handle reports whether a field of some options names one at all.
static inline bool is_handle(MQHMSG hmsg) { return hmsg != MQHM_NONE && hmsg != MQHM_UNUSABLE_HMSG; }

// handle_read sets a handle's properties in a list. With no list it only checks the handle.
outcome handle_read(MQHCONN hconn, MQHMSG hmsg, properties *list);

// handle_write replaces a handle's properties with a message's.
outcome handle_write(MQHCONN hconn, MQHMSG hmsg, const message *m);

// handles_delete deletes those of a connection.
void handles_delete(MQHCONN hconn);
