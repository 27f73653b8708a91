// How a link is made: the socket, TLS and the greeting.
#include <errno.h>
#include <fcntl.h>
#include <netdb.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <stdio.h>
#include <sys/un.h>
#include <unistd.h>

#include "link.h"

// How long one address has to answer, in milliseconds. With others to try, it has less to be reached.
enum { GREETING_TIME = 15000, SHARED_TIME = 2000 };

static bool open_socket(manager_link *l, int family, int64_t patience) {
	pthread_mutex_lock(&library_lock);
	l->socket = socket(family, SOCK_STREAM | SOCK_CLOEXEC, 0);
	pthread_mutex_unlock(&library_lock);
	struct timeval limit = {.tv_sec = patience / 1000}; // which bounds connect
	return l->socket >= 0 && setsockopt(l->socket, SOL_SOCKET, SO_SNDTIMEO, &limit, sizeof(limit)) == 0;
}

// A signal leaves a connection under way, and the next call waits for that.
static bool connect_socket(const manager_link *l, const struct sockaddr *address, socklen_t size) {
	return TEMP_FAILURE_RETRY(connect(l->socket, address, size)) == 0 || errno == EISCONN;
}

static outcome reach_directory(manager_link *l, const char *path) {
	// By way of the directory's descriptor, a path of any length fits in a socket's address.
	struct sockaddr_un address = {.sun_family = AF_UNIX};
	int directory = open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);
	if (directory < 0) {
		// If a manager has answered there before, the name is right, and its disk may be mounted again.
		outcome absent = l->manager.length > 0 ? MQRC_Q_MGR_NOT_AVAILABLE : MQRC_Q_MGR_NAME_ERROR;
		return explain(errno == EACCES ? MQRC_NOT_AUTHORIZED : absent, "cannot open %s: %m", path);
	}
	(void)snprintf(address.sun_path, sizeof(address.sun_path), "/proc/self/fd/%d/barge.sock", directory);
	outcome o = 0;
	if (!open_socket(l, AF_UNIX, GREETING_TIME) || !connect_socket(l, (struct sockaddr *)&address, sizeof(address))) {
		o = explain(errno == EACCES ? MQRC_NOT_AUTHORIZED : MQRC_Q_MGR_NOT_AVAILABLE,
			"cannot reach the manager in %s: %m: check that it is running", path);
	}
	close(directory);
	return o;
}

static void tune(int socket) {
	static const int options[][3] = {
		{IPPROTO_TCP, TCP_NODELAY, 1},
		{SOL_SOCKET, SO_KEEPALIVE, 1},
		{IPPROTO_TCP, TCP_KEEPIDLE, 15},
		{IPPROTO_TCP, TCP_KEEPINTVL, 15},
		{IPPROTO_TCP, TCP_KEEPCNT, 9},
	};
	for (size_t i = 0; i < COUNT(options); i++) {
		(void)setsockopt(socket, options[i][0], options[i][1], &options[i][2], sizeof(int));
	}
}

static bool is_loopback(const struct addrinfo *a) {
	if (a->ai_family == AF_INET6) {
		struct sockaddr_in6 address;
		memcpy(&address, a->ai_addr, sizeof(address));
		return IN6_IS_ADDR_LOOPBACK(&address.sin6_addr);
	}
	struct sockaddr_in address;
	memcpy(&address, a->ai_addr, sizeof(address));
	return ntohl(address.sin_addr.s_addr) >> 24 == IN_LOOPBACKNET;
}

static outcome reach_host(
	manager_link *l, bool has_bare_password, const char *host, const char *port, int64_t patience) {
	struct addrinfo *found = NULL;
	int failure = getaddrinfo(host, port, &(struct addrinfo){.ai_socktype = SOCK_STREAM}, &found);
	if (failure != 0) {
		return explain(MQRC_HOST_NOT_AVAILABLE, "cannot find %s(%s): %s", host, port, gai_strerror(failure));
	}
	outcome o = MQRC_HOST_NOT_AVAILABLE;
	for (const struct addrinfo *a = found; a != NULL && o != 0; a = a->ai_next) {
		link_break(l);
		if (has_bare_password && !is_loopback(a)) {
			o = explain(MQRC_NOT_AUTHORIZED,
				"the password has not been sent, since others could read it on the way "
				"to %s: give the channel a cipher, or set BARGE_TLS",
				host);
		} else if (open_socket(l, a->ai_family, patience) && connect_socket(l, a->ai_addr, a->ai_addrlen)) {
			tune(l->socket);
			o = 0;
		} else {
			o = explain(MQRC_HOST_NOT_AVAILABLE, "cannot reach a manager at %s(%s): %m", host, port);
		}
	}
	freeaddrinfo(found);
	return o;
}

static outcome shake_hands(manager_link *l, target *t, const route *r, const char *host, int64_t deadline) {
	TRY(tls_begin(t, host, &l->tls));
	for (;;) {
		bool done = false;
		TRY(tls_shake(l->tls, content(&r->peer), &done));
		if (done) {
			return 0;
		}
		TRY(link_flush(l));
		struct pollfd watched = {.fd = l->socket, .events = POLLIN};
		uint8_t sealed[4096];
		ssize_t n = 0;
		if (TEMP_FAILURE_RETRY(poll(&watched, 1, now() < deadline ? (int)(deadline - now()) + 1 : 0)) == 1) {
			n = TEMP_FAILURE_RETRY(recv(l->socket, sealed, sizeof(sealed), 0));
		}
		if (n <= 0 || !tls_feed(l->tls, span_of(sealed, (size_t)n))) {
			return explain(MQRC_Q_MGR_NOT_AVAILABLE, "%s did not finish the TLS handshake", host);
		}
	}
}

static void write_hello(buffer *out, const target *t, const route *r, uint64_t features) {
	append(out, text(MAGIC));
	size_t start = begin_frame(out, HELLO);
	write_number(out, PROTOCOL_VERSION);
	write_number(out, features);
	write_number(out, 0); // the role of a client
	write_bytes(out, content(&r->channel));
	write_bytes(out, NAME_IN(t->program));
	write_number(out, 0);     // Heartbeat
	write_number(out, false); // StartTLS
	if (t->route_count > 0) {
		write_bytes(out, content(&t->user));
		write_bytes(out, content(&t->password));
	}
	end_frame(out, start);
}

static outcome greet(manager_link *l, const target *t, const route *r, bool has_others, int64_t deadline) {
	write_hello(&l->out, t, r, ORDERLY_CLOSE | HEADERS | SELECTORS | TOPICS | (has_others ? HEARTBEATS : 0));
	frame f;
	if (link_read(l, deadline, -1, &f) != 0) {
		return explain(MQRC_Q_MGR_NOT_AVAILABLE, "the manager did not answer");
	}
	if (f.kind != WELCOME) {
		outcome refusal = f.kind == DONE ? read_outcome(&f.fields) : 0;
		if (refusal == MQRC_UNKNOWN_OBJECT_NAME) {
			return MQRC_UNKNOWN_CHANNEL_NAME;
		}
		return refusal != 0 ? refusal : MQRC_Q_MGR_NOT_AVAILABLE;
	}
	if (read_number(&f.fields) != PROTOCOL_VERSION) {
		return explain(MQRC_Q_MGR_NOT_AVAILABLE, "the manager speaks another version of the protocol: upgrade");
	}
	l->features = read_number(&f.fields);
	span name = read_bytes(&f.fields);
	if (t->manager.length > 0 && !equal(name, content(&t->manager))) {
		return explain(
			MQRC_Q_MGR_NAME_ERROR, "the manager there is %.*s, not %.*s", SPAN(name), SPAN(content(&t->manager)));
	}
	buffer_clear(&l->manager);
	append(&l->manager, name);
	read_number(&f.fields); // Heartbeat
	buffer_clear(&l->ticket);
	append(&l->ticket, read_bytes(&f.fields));
	l->expects_heartbeats = (l->features & HEARTBEATS) != 0;
	l->last_number = 0;
	return buffer_outcome(&l->manager) | buffer_outcome(&l->ticket);
}

static outcome dial_address(manager_link *l, target *t, const route *r, span address, bool has_others) {
	SCOPED buffer host = {0};
	SCOPED buffer port = {0};
	append(&host, trim(cut(&address, '(')));
	span given = trim(cut(&address, ')'));
	append(&port, given.length > 0 ? given : text("1414"));
	bool has_bare_password = t->password.length > 0 && !r->secure;
	TRY(reach_host(l, has_bare_password, string_of(&host), string_of(&port), has_others ? SHARED_TIME : GREETING_TIME));
	int64_t deadline = now() + (has_others ? 2 * SHARED_TIME : GREETING_TIME);
	if (r->secure) {
		TRY(shake_hands(l, t, r, string_of(&host), deadline));
	}
	return greet(l, t, r, has_others, deadline);
}

static outcome dial_directory(manager_link *l, target *t) {
	TRY(reach_directory(l, string_of(&t->directory)));
	return greet(l, t, &(route){0}, false, now() + GREETING_TIME);
}

outcome link_dial(manager_link *l, target *t) {
	link_break(l);
	l->expects_heartbeats = false;
	outcome o = t->route_count == 0 ? dial_directory(l, t) : MQRC_HOST_NOT_AVAILABLE;
	for (const route *r = t->routes; r < t->routes + t->route_count; r++) {
		bool has_others = t->route_count > 1 || contains(content(&r->addresses), ",");
		for (span rest = content(&r->addresses); rest.length > 0 && o != 0;) {
			outcome next = dial_address(l, t, r, cut(&rest, ','), has_others);
			o = next == MQRC_HOST_NOT_AVAILABLE ? o : next; // which says the least
		}
	}
	if (o != 0) {
		link_break(l);
	}
	return o;
}
