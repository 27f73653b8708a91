// TLS by OpenSSL, which is loaded only when a program asks for it. OpenSSL never has the socket, since its
// writes would raise SIGPIPE: it turns bytes into other bytes.
#pragma once

#include "target.h"

typedef struct tls tls;

outcome tls_begin(target *t, const char *host, tls **session);
void tls_free(tls *session);

// tls_shake takes the handshake as far as the bytes so far allow, and says whether it is done.
outcome tls_shake(tls *session, span peer, bool *done);

// tls_feed takes what has come from the socket.
bool tls_feed(tls *session, span sealed);

// tls_open appends all that can now be read.
bool tls_open(tls *session, buffer *plain);

// tls_seal appends what is to go to the socket, for some bytes or for the handshake.
bool tls_seal(tls *session, span plain, buffer *sealed);
