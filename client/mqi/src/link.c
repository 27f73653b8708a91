#include "link.h"

#include <errno.h>
#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

// A replicated manager that is silent for this long has been replaced.
enum { SILENCE = 2000, LENGTH_SIZE = 4, READ_SIZE = 64 << 10 };

pthread_mutex_t library_lock = PTHREAD_MUTEX_INITIALIZER;

outcome link_break(manager_link *l) {
	pthread_mutex_lock(&library_lock);
	if (l->socket >= 0) {
		close(l->socket);
	}
	l->socket = -1;
	pthread_mutex_unlock(&library_lock);
	tls_free(l->tls);
	l->tls = NULL;
	l->taken = 0;
	buffer_clear(&l->in);
	buffer_clear(&l->out);
	return MQRC_CONNECTION_BROKEN;
}

void link_free(manager_link *l) {
	link_break(l);
	buffer *all[] = {&l->out, &l->sealed, &l->in, &l->manager, &l->ticket};
	for (size_t i = 0; i < COUNT(all); i++) {
		buffer_free(all[i]);
	}
}

// receive waits for bytes, and adds them to in.
static outcome receive(manager_link *l) {
	if (l->taken > 0) {
		l->in.length -= l->taken;
		memmove(l->in.data, l->in.data + l->taken, l->in.length);
		l->taken = 0;
	}
	uint8_t *room = buffer_room(&l->in, READ_SIZE);
	ssize_t n = room == NULL ? -1 : TEMP_FAILURE_RETRY(recv(l->socket, room, READ_SIZE, 0));
	if (n <= 0) {
		return link_break(l);
	}
	if (l->tls == NULL) {
		l->in.length += (size_t)n;
		return 0;
	}
	// What came ahead of a failure is still read, since it may say why. The socket's end follows.
	size_t before = l->in.length;
	bool opened = tls_feed(l->tls, span_of(room, (size_t)n)) && tls_open(l->tls, &l->in);
	return opened || l->in.length > before ? 0 : link_break(l);
}

// await waits until the socket has one of some events, and takes any bytes that have come.
static outcome await(manager_link *l, short events, int64_t deadline, int alarm) {
	int64_t overdue = l->expects_heartbeats ? now() + SILENCE : NEVER;
	struct pollfd watched[] = {{.fd = l->socket, .events = events}, {.fd = alarm, .events = POLLIN}};
	int ready = 0;
	do {
		int64_t left = (deadline < overdue ? deadline : overdue) - now();
		ready = poll(watched, COUNT(watched), left > INT32_MAX ? -1 : left > 0 ? (int)left : 0);
	} while (ready < 0 && errno == EINTR);
	if (ready < 0 || (ready == 0 && overdue <= deadline)) {
		return link_break(l);
	}
	if (watched[0].revents == 0 || watched[1].revents != 0) {
		return MQRC_NO_MSG_AVAILABLE;
	}
	return watched[0].revents == POLLOUT ? 0 : receive(l);
}

outcome link_flush(manager_link *l) {
	if (l->socket < 0 || l->out.failed) {
		return link_break(l);
	}
	span unsent = content(&l->out);
	if (l->tls != NULL) {
		buffer_clear(&l->sealed);
		if (!tls_seal(l->tls, unsent, &l->sealed)) {
			return link_break(l);
		}
		unsent = content(&l->sealed);
	}
	while (unsent.length > 0) {
		ssize_t n = TEMP_FAILURE_RETRY(send(l->socket, unsent.data, unsent.length, MSG_NOSIGNAL | MSG_DONTWAIT));
		if (n >= 0) {
			unsent = after(unsent, (size_t)n);
		} else if (errno == EAGAIN) {
			TRY(await(l, POLLIN | POLLOUT, NEVER, -1)); // the manager may be waiting to write too
		} else {
			break; // a read will find the end, after any word of its cause
		}
	}
	buffer_clear(&l->out);
	return 0;
}

outcome link_take_frame(manager_link *l, frame *f, bool *whole) {
	span unread = after(content(&l->in), l->taken);
	*whole = false;
	if (unread.length < LENGTH_SIZE) {
		return 0;
	}
	size_t length = 0;
	for (size_t i = 0; i < LENGTH_SIZE; i++) {
		length = length << 8 | unread.data[i];
	}
	if (length == 0 || length > MAX_FRAME) {
		return explain(link_break(l), "the other end does not speak Barge's protocol: check the address, and TLS");
	}
	*whole = unread.length - LENGTH_SIZE >= length;
	if (*whole) {
		l->taken += LENGTH_SIZE + length;
		f->kind = unread.data[LENGTH_SIZE];
		f->fields = (reader){.rest = first(after(unread, LENGTH_SIZE + 1), length - 1)};
		f->request = f->kind == WELCOME || f->kind == HEARTBEAT ? 0 : read_number(&f->fields);
	}
	return 0;
}

outcome link_read(manager_link *l, int64_t deadline, int alarm, frame *f) {
	if (l->out.length > 0 || l->out.failed || l->socket < 0) {
		TRY(link_flush(l));
	}
	for (;;) {
		bool whole = false;
		TRY(link_take_frame(l, f, &whole));
		if (whole && f->kind != HEARTBEAT) {
			return 0;
		}
		if (!whole) {
			bool patient = deadline == NEVER && alarm < 0 && !l->expects_heartbeats;
			TRY(patient ? receive(l) : await(l, POLLIN, deadline, alarm));
		}
	}
}
