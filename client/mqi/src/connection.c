// The table of connections, and whose turn it is at each.
#include "connection.h"

#include <sys/eventfd.h>
#include <unistd.h>

static table connections;

static void lock(void) { pthread_mutex_lock(&library_lock); }
static void unlock(void) { pthread_mutex_unlock(&library_lock); }

// A child must not speak on its parent's sockets, nor keep them open when the parent dies. The memory is left,
// since a thread that the child does not have may have been changing it.
static void void_handles(void) {
	EACH(connection, c, &connections) {
		if (c->link.socket >= 0) {
			close(c->link.socket);
		}
		if (c->alarm >= 0) {
			close(c->alarm);
		}
		c->link.socket = -1;
		c->alarm = -1;
		c->closed = true;
	}
	unlock();
}

__attribute__((constructor)) static void watch_forks(void) { pthread_atfork(lock, unlock, void_handles); }

// Unlike a pthread_t, this is never another thread's later. It is under the lock.
static uint64_t this_thread(void) {
	static uint64_t last;
	static _Thread_local uint64_t own;
	if (own == 0) {
		own = ++last;
	}
	return own;
}

static void take(connection *c) {
	c->holder = pthread_self();
	c->holds = 1;
}

outcome connection_add(connection **added, bool shared, bool blocks) {
	connection *c = calloc(1, sizeof(connection));
	if (c == NULL) {
		return MQRC_STORAGE_NOT_AVAILABLE;
	}
	c->link.socket = -1;
	c->alarm = -1;
	c->blocks = blocks;
	c->released = (pthread_cond_t)PTHREAD_COND_INITIALIZER;
	take(c);
	lock();
	c->maker = shared ? 0 : this_thread();
	outcome o = table_add(&connections, c, &c->handle);
	unlock();
	if (o != 0) {
		free(c);
		return o;
	}
	*added = c;
	return 0;
}

MQHCONN connection_of_thread(const target *t) {
	MQHCONN found = 0;
	lock();
	EACH(connection, c, &connections) {
		bool usable = c->maker == this_thread() && !c->closed && c->holds == 0 && c->link.socket >= 0;
		if (usable && target_is_same(t, &c->target) &&
			(t->manager.length == 0 || equal(content(&t->manager), content(&c->link.manager)))) {
			found = c->handle;
		}
	}
	unlock();
	return found;
}

static connection *find(MQHCONN handle) {
	connection *c = table_find(&connections, handle);
	return c != NULL && !c->closed ? c : NULL;
}

bool connection_exists(MQHCONN handle) {
	lock();
	bool found = find(handle) != NULL;
	unlock();
	return found;
}

void connection_close(connection *c) {
	link_break(&c->link);
	lock();
	c->closed = true;
	unlock();
}

// let_go unlocks, and frees a closed connection that nobody needs.
static void let_go(connection *c) {
	bool last = c->closed && c->holds == 0 && c->waiters + c->outwaiters == 0 && !c->dispatching;
	pthread_cond_broadcast(&c->released);
	if (last) {
		table_remove(&connections, c->handle);
		if (c->alarm >= 0) {
			close(c->alarm);
		}
	}
	unlock();
	if (!last) {
		return;
	}
	link_free(&c->link);
	target_free(&c->target);
	buffer *all[] = {&c->delivered, &c->long_body, &c->presented, &c->browsed};
	for (size_t i = 0; i < COUNT(all); i++) {
		buffer_free(all[i]);
	}
	free(c->objects.slots);
	pthread_cond_destroy(&c->released);
	free(c);
}

static void await_turn(connection *c, manner m) {
	c->waiters++;
	c->stoppers += m == STOPPING;
	if (c->dispatcher_holds) {
		(void)eventfd_write(c->alarm, 1);
	}
	while (c->holds > 0) {
		pthread_cond_wait(&c->released, &library_lock);
	}
	c->stoppers -= m == STOPPING;
	c->waiters--;
}

outcome connection_enter(MQHCONN handle, manner m, hold *h) {
	// A thread that was cancelled in the middle of a frame would leave the link in pieces.
	pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &h->cancel_state);
	lock();
	connection *c = find(handle);
	if (c == NULL) {
		unlock();
		return MQRC_HCONN_ERROR;
	}
	bool holds = c->holds > 0 && pthread_equal(c->holder, pthread_self());
	if (holds ? c->reconnecting && m == ORDINARY : c->holds > 0 && !c->blocks && !c->dispatcher_holds) {
		unlock();
		return MQRC_CALL_IN_PROGRESS;
	}
	if (holds) {
		c->holds++;
	} else {
		await_turn(c, m);
		if (c->closed) {
			let_go(c);
			return MQRC_HCONN_ERROR;
		}
		take(c);
	}
	unlock();
	h->connection = c;
	return 0;
}

void connection_leave(hold *h) {
	if (h->connection != NULL) {
		lock();
		h->connection->holds--;
		let_go(h->connection);
	}
	pthread_setcancelstate(h->cancel_state, NULL);
}

bool connection_is_given_up(connection *c) {
	lock();
	bool given_up = c->dispatcher_holds && c->stoppers > 0;
	unlock();
	return given_up;
}

void connection_adopt(connection *c) {
	lock();
	if (c->alarm < 0) {
		c->alarm = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
	}
	c->dispatching = true;
	unlock();
}

void connection_take_turn(connection *c, bool holds_already, bool waits_if_suspended) {
	lock();
	if (holds_already) {
		c->holds = 0;
		c->dispatcher_holds = false;
		pthread_cond_broadcast(&c->released);
	}
	while (c->holds > 0 || c->waiters > 0 || (waits_if_suspended && c->suspended && !c->closed)) {
		pthread_cond_wait(&c->released, &library_lock);
	}
	take(c);
	c->dispatcher_holds = true;
	eventfd_t rung;
	(void)eventfd_read(c->alarm, &rung);
	unlock();
}

void connection_disown(connection *c, bool holds) {
	lock();
	c->dispatching = false;
	c->dispatcher_holds = false;
	if (!holds) {
		c->holds = 0;
	}
	let_go(c);
}

void connection_outwait_dispatcher(connection *c) {
	lock();
	c->outwaiters++;
	c->holds = 0;
	pthread_cond_broadcast(&c->released);
	while (c->holds > 0 || (c->dispatching && !c->started)) {
		pthread_cond_wait(&c->released, &library_lock);
	}
	c->outwaiters--;
	take(c);
	unlock();
}
