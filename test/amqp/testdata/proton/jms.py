"""The JMS calls, each made of the frames that Qpid JMS 1.16 sends for it."""
import itertools
import struct
import time
import uuid

from proton import UNDESCRIBED, Array, Data, Delivery, Link, Terminus, byte, symbol, timestamp, ubyte, uint

from peer import Peer, decode, described, encode

CAPABILITIES = ["sole-connection-for-container", "ANONYMOUS-RELAY", "SHARED-SUBS", "DELAYED_DELIVERY"]
ATTACH, DETACH, ACCEPTED, MODIFIED = 0x12, 0x16, 0x24, 0x27
DECLARE, DISCHARGE, DECLARED, TRANSACTIONAL = range(0x31, 0x35)
HEADER, ANNOTATIONS, PROPERTIES, APPLICATION, DATA, SEQUENCE, VALUE = 0x70, *range(0x72, 0x78)
NAME, ROLE, SOURCE, DESIRED_CAPABILITIES = 0, 2, 5, 12  # the fields of an attach
DEFAULT_OUTCOME = 8  # a field of a source
SELECTOR, NO_LOCAL = 0x0000468C00000004, 0x0000468C00000003
PLAIN, OBJECT, MAP, BYTES, STREAM, TEXT = range(6)  # x-opt-jms-msg-type
KINDS = ["queue", "topic", "temporary-queue", "temporary-topic"]  # x-opt-jms-dest is the index

serial = itertools.count(1)


def symbols(*names):
    return Array(UNDESCRIBED, Data.SYMBOL, *map(symbol, names))


def now():
    return int(time.time() * 1000)


class Destination:
    def __init__(self, name, kind="queue"):
        self.name = name
        self.kind = kind
        self.code = byte(KINDS.index(kind))


def reply_destination(message):
    """With no annotation, Qpid JMS would guess the kind from the consumer's own."""
    return Destination(message.reply_to, KINDS[message.annotations["x-opt-jms-reply-to"]])


def split_frames(data):
    """Returns the whole frames and protocol headers, and what is left."""
    frames = []
    while len(data) >= 8:
        size = 8 if data.startswith(b"AMQP") else struct.unpack_from(">I", data)[0]
        if size > len(data):
            break
        frames.append(data[:size])
        data = data[size:]
    return frames, data


def fields_of(frame, code):
    """Returns the fields of a frame's performative if it has that code, with None for those left off."""
    if len(frame) == 8:
        return None
    performative, _ = decode(frame[4 * frame[4]:])
    return performative.value + [None] * (14 - len(performative.value)) if performative.descriptor == code else None


def completed(frame):
    """Adds to a receiver's attach the two fields for which Proton has no setting."""
    attach = fields_of(frame, ATTACH)
    if not attach or not attach[ROLE]:
        return frame
    if attach[SOURCE]:
        source = attach[SOURCE].value
        source += [None] * (DEFAULT_OUTCOME + 1 - len(source))
        source[DEFAULT_OUTCOME] = described(MODIFIED, [True])
    elif attach[NAME].endswith("|global"):
        attach[DESIRED_CAPABILITIES] = symbols("shared", "global")
    body = encode(described(ATTACH, attach))
    return struct.pack(">I", 8 + len(body)) + frame[4:8] + body


class Connection(Peer):
    def __init__(self, manager, client_id=None):
        super().__init__(manager.address, idle=60000)
        self.id = f"ID:{uuid.uuid4()}:1"
        self.client_id = client_id
        self.connection.container = client_id or self.id
        self.connection.desired_capabilities = symbols(*CAPABILITIES)
        self.connection.properties = {"product": "QpidJMS", "version": "1.16.0"}
        self.transport.max_frame_size = 1 << 20
        self.unread = b""
        self.unwritten = b""
        self.detaches = []  # for each from the manager, whether it closed the link
        self.open()
        if (self.connection.remote_properties or {}).get("amqp:connection-establishment-failed"):
            self.close()
        self.own_session = self.begin()

    def read(self, data):
        frames, self.unread = split_frames(self.unread + data)
        detaches = filter(None, (fields_of(frame, DETACH) for frame in frames))
        self.detaches += [bool(closed) for _, closed, *_ in detaches]
        super().read(data)

    def write(self, data):
        frames, self.unwritten = split_frames(self.unwritten + data)
        super().write(b"".join(map(completed, frames)))

    def new_id(self):
        return f"{self.id}:1:1-{next(serial)}"

    def session(self, transacted=False):
        return Session(self, transacted)

    def temporary(self, kind="temporary-queue"):
        link = self.own_session.sender("qpid-jms:temp-creator:" + self.new_id())
        link.snd_settle_mode = Link.SND_UNSETTLED
        link.target.dynamic = True
        link.target.expiry_policy = Terminus.EXPIRE_WITH_LINK
        link.target.capabilities.put_object(symbols(kind))
        link.target.properties.put_object({symbol("lifetime-policy"): described(0x2b, [])})  # delete-on-close
        destination = Destination(self.attach(link).remote_target.address, kind)
        destination.delete = lambda: self.end(link)
        return destination

    def unsubscribe(self, name):
        link = self.own_session.receiver(name if self.client_id else name + "|global")
        link.source.type = Terminus.UNSPECIFIED
        self.end(self.attach(link))


class Session:
    def __init__(self, connection, transacted):
        self.connection = connection
        self.session = connection.begin()
        self.consumers = []
        self.transaction = None
        if transacted:
            self.coordinator = self.attach_coordinator("amqp:local-transactions")
            self.await_declared(self.control(DECLARE))

    def attach_coordinator(self, capability):
        link = self.session.sender("qpid-jms:coordinator:" + self.connection.new_id())
        link.snd_settle_mode = Link.SND_UNSETTLED
        link.target.type = Terminus.COORDINATOR
        link.target.capabilities.put_object(symbols(capability))
        return self.connection.attach(link)

    def control(self, code, *fields):
        return self.connection.transfer(self.coordinator, encode(described(VALUE, described(code, list(fields)))))

    def await_declared(self, delivery):
        assert self.connection.outcome(delivery) == DECLARED
        self.transaction = delivery.remote.data[0]

    def discharge(self, fail):
        """The next declare goes before the answer comes."""
        discharge = self.control(DISCHARGE, self.transaction, fail)
        self.await_declared(self.control(DECLARE))
        assert self.connection.outcome(discharge) == Delivery.ACCEPTED

    def commit(self):
        self.discharge(False)

    def rollback(self):
        for consumer in self.consumers:
            self.connection.drain(consumer.link)
        self.discharge(True)
        for consumer in self.consumers:
            consumer.release(consumer.prefetched())
            consumer.top_up()

    def close(self):
        """It says nothing of what was only fetched ahead."""
        if self.transaction:
            self.connection.outcome(self.control(DISCHARGE, self.transaction, True))
        self.connection.end(self.session)

    def producer(self, destination=None):
        return Producer(self, destination)

    def consumer(self, destination, selector=None, prefetch=1000, no_local=False):
        return Consumer(self, self.receiver(destination, selector, no_local=no_local), prefetch)

    def subscriber(self, topic, name, selector=None, durable=True, shared=False, prefetch=1000):
        """The name is the link's, with any bar and suffix."""
        capabilities = []
        if shared:
            capabilities = ["shared"] if self.connection.client_id else ["shared", "global"]
        link = self.receiver(topic, selector, name, capabilities)
        if durable:
            link.source.durability = Terminus.DELIVERIES
            link.source.expiry_policy = Terminus.EXPIRE_NEVER
            link.source.distribution_mode = Terminus.DIST_MODE_COPY
        return Consumer(self, link, prefetch)

    def browse(self, queue, selector=None, prefetch=1000):
        """Returns each message, until a drain brings none."""
        link = self.receiver(queue, selector)
        link.source.distribution_mode = Terminus.DIST_MODE_COPY
        link.snd_settle_mode = Link.SND_SETTLED
        browser = Consumer(self, link, prefetch)
        messages = list(iter(browser.fetch_no_wait, None))
        browser.close()
        assert all(message.delivery.settled for message in messages)
        return messages

    def receiver(self, destination, selector, name=None, capabilities=(), no_local=False):
        link = self.session.receiver(name or f"qpid-jms:receiver:{self.connection.new_id()}:{destination.name}")
        link.snd_settle_mode = Link.SND_UNSETTLED
        link.source.address = destination.name
        link.source.expiry_policy = Terminus.EXPIRE_WITH_LINK
        link.source.capabilities.put_object(symbols(destination.kind, *capabilities))
        outcomes = ["accepted", "rejected", "released", "modified"]
        link.source.outcomes.put_object(symbols(*(f"amqp:{outcome}:list" for outcome in outcomes)))
        filters = {}
        if selector:
            filters[symbol("jms-selector")] = described(SELECTOR, selector)
        if no_local:
            filters[symbol("no-local")] = described(NO_LOCAL, "NoLocalFilter{}")
        if filters:
            link.source.filter.put_object(filters)
        return link


class Producer:
    def __init__(self, session, destination):
        self.session = session
        self.connection = session.connection
        self.destination = destination
        self.unanswered = []
        self.link = session.session.sender("qpid-jms:sender:" + self.connection.new_id())
        self.link.snd_settle_mode = Link.SND_UNSETTLED
        self.link.source.address = self.connection.new_id()
        if destination:
            self.link.target.address = destination.name
            self.link.target.capabilities.put_object(symbols(destination.kind))
        self.connection.attach(self.link)

    def send(self, body, kind=TEXT, to=None, persistent=True, priority=None, ttl=None, delay=None, jms_type=None,
             reply_to=None, correlation_id=None, properties=None):
        """Returns the message's id. It waits for the outcome only if the message is persistent and not transacted."""
        to = to or self.destination
        message_id = self.connection.new_id()
        sent = now()
        sections = []
        if persistent or priority is not None or ttl:
            sections.append((HEADER, [persistent, None if priority is None else ubyte(priority), ttl and uint(ttl)]))
        annotations = {symbol("x-opt-jms-msg-type"): byte(kind), symbol("x-opt-jms-dest"): to.code}
        if reply_to:
            annotations[symbol("x-opt-jms-reply-to")] = reply_to.code
        if delay:
            annotations[symbol("x-opt-delivery-time")] = sent + delay
        sections.append((ANNOTATIONS, annotations))
        content_types = {BYTES: symbol("application/octet-stream"),
                         OBJECT: symbol("application/x-java-serialized-object")}
        sections.append((PROPERTIES, [message_id, None, to.name, jms_type, reply_to and reply_to.name, correlation_id,
                                      content_types.get(kind), None, ttl and timestamp(sent + ttl), timestamp(sent)]))
        if properties:
            sections.append((APPLICATION, properties))
        if kind != PLAIN:
            sections.append(({TEXT: VALUE, MAP: VALUE, STREAM: SEQUENCE}.get(kind, DATA), body))
        state = self.session.transaction and described(TRANSACTIONAL, [self.session.transaction])
        encoded = b"".join(encode(described(*section)) for section in sections)
        delivery = self.connection.transfer(self.link, encoded, state)
        if persistent and not state:
            assert self.connection.outcome(delivery) == Delivery.ACCEPTED
        else:
            self.unanswered.append(delivery)
        return message_id

    def close(self):
        """It first waits until every message has an outcome, even in a transaction."""
        for delivery in self.unanswered:
            self.connection.outcome(delivery)
        self.connection.end(self.link)


class Consumer:
    def __init__(self, session, link, prefetch):
        self.session = session
        self.connection = session.connection
        self.link = self.connection.attach(link)
        self.prefetch = prefetch
        session.consumers.append(self)
        self.top_up()

    def top_up(self):
        if self.link.credit <= self.prefetch // 2:
            self.link.flow(self.prefetch - self.link.credit)
        self.connection.flush()

    def await_prefetched(self, count):
        self.connection.until(lambda: self.link.queued >= count, self.link)

    def prefetched(self):
        return [self.connection.receive(self.link) for _ in range(self.link.queued)]

    def fetch(self):
        """Waits for a message, and does not acknowledge it."""
        message = self.connection.receive(self.link)
        self.top_up()
        return message

    def fetch_no_wait(self):
        if not self.link.queued:
            self.connection.drain(self.link)
        if self.link.queued:
            return self.fetch()
        self.top_up()
        return None

    def receive(self):
        return self.acknowledge(self.fetch())

    def receive_no_wait(self):
        message = self.fetch_no_wait()
        return message and self.acknowledge(message)

    def receive_all(self):
        return list(iter(self.receive_no_wait, None))

    def acknowledge(self, message):
        if self.session.transaction:
            message.delivery.local.data = [self.session.transaction, described(ACCEPTED, [])]
            self.settle(message, TRANSACTIONAL)
        else:
            self.settle(message, Delivery.ACCEPTED)
        return message

    def fail(self, message, undeliverable=False):
        message.delivery.local.failed = True
        message.delivery.local.undeliverable = undeliverable
        self.settle(message, Delivery.MODIFIED)

    def release(self, messages):
        for message in messages:
            self.settle(message, Delivery.RELEASED)

    def settle(self, message, state):
        message.delivery.update(state)
        message.delivery.settle()
        self.connection.flush()

    def close(self):
        """What was fetched ahead is released only once the link has gone."""
        self.session.consumers.remove(self)
        if self.link.source.durability == Terminus.NONDURABLE:
            self.connection.end(self.link)
        else:
            answered = len(self.connection.detaches)
            self.link.detach()
            self.connection.until(lambda: len(self.connection.detaches) > answered)
            assert not self.connection.detaches[-1], "the manager has closed a link that was only detached"
        self.release(self.prefetched())
