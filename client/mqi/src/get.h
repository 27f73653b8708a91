// A get, for MQGET and for a consumer's callback.
#pragma once

#include "object.h"

enum {
	BROWSES = MQGMO_BROWSE_FIRST | MQGMO_BROWSE_NEXT | MQGMO_BROWSE_MSG_UNDER_CURSOR,
	SYNCPOINTS = MQGMO_SYNCPOINT | MQGMO_SYNCPOINT_IF_PERSISTENT | MQGMO_NO_SYNCPOINT,
};

outcome check_get(const connection *c, const object *o, const MQGMO *gmo);

// get fills in the descriptor and the options, unless it fails. The data is all that there is, even if that
// is more than the room, and is valid until the connection's next get.
outcome get(connection *c, object *o, MQMD *md, MQGMO *gmo, size_t room, int64_t deadline, span *data);
