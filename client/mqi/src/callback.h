// Callbacks: consumers, the event handler, and the dispatcher that calls them.
#pragma once

#include "object.h"

// callback_event tells the event handler, if there is one.
void callback_event(connection *c, outcome o);

void consumer_deregister(connection *c, object *o);

// callbacks_end stops and deregisters them all.
void callbacks_end(connection *c);

// invoke calls a callback, which may close its object. context has the fields that are particular to the call.
void invoke(connection *c, const callback *cb, MQCBC *context, MQMD *md, MQGMO *gmo, void *data);

// notify makes a call that has no message.
void notify(connection *c, const callback *cb, MQHOBJ hobj, MQLONG call_type, outcome o);

// dispatch calls consumers until the connection is stopped. The caller holds the connection, and has adopted it.
// With until_idle it also returns, with a reason, when it is suspended or no consumer is left to call.
outcome dispatch(connection *c, bool until_idle);

// stop_callbacks tells each that has been started.
void stop_callbacks(connection *c);
