// How a message comes into a connection's hand: taken from its queue, or browsed.
#pragma once

#include "object.h"

// write_receive asks for one message, and returns the stream's number.
uint64_t write_receive(connection *c, const object *o, const selection *s, bool waits, bool for_unit);

// receive returns with the message held by a stream, which the caller must settle or close.
outcome receive(connection *c, object *o, const selection *s, int64_t deadline, bool for_unit, uint64_t *stream);

// settle removes the message in hand, at once or with the unit of work.
outcome settle(connection *c, uint64_t stream, bool in_unit);

// leave keeps it for the next get, in its place.
void leave(connection *c, object *o, uint64_t stream);

// release closes a stream. What it holds counts no backout.
void release(connection *c, uint64_t stream);

// peek finds the message after the cursor. advance then moves the cursor onto it.
outcome peek(connection *c, object *o, const selection *s, int64_t deadline);
void advance(const connection *c, object *o);

// peek_under finds again the message that the cursor is on.
outcome peek_under(connection *c, const object *o);

void rewind_cursor(cursor *at);

// forget_page drops what was browsed ahead, since some of it may have gone.
void forget_page(cursor *at);

// body_in_hand returns the whole of it, however it came.
span body_in_hand(const connection *c);
