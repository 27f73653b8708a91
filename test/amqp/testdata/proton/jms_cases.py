"""What a JMS program depends on, for each thing that Qpid JMS sends.

Usage: jms_cases.py CASE DIRECTORY HOST:PORT [DIRECTORY HOST:PORT]
"""
import contextlib
import json
import subprocess
import sys
import time

from proton import byte, float32, int32, short, symbol

import jms
from jms import Connection, Destination
from peer import PATIENCE, Refused, described

Q, ORDERS, FUSSY, SMALL = map(Destination, ["Q", "ORDERS", "FUSSY", "SMALL"])
PRICES = Destination("prices", "topic")
DEAD_LETTERS = "SYSTEM.DEAD.LETTER.QUEUE"


class Manager:
    """What an administrator sees."""

    def __init__(self, directory, address):
        self.directory = directory
        self.address = address

    def barge(self, *args):
        return subprocess.run(["barge", "-d", self.directory, *args], check=True, stdout=subprocess.PIPE).stdout

    def queues(self):
        return {queue["name"]: queue for queue in json.loads(self.barge("queue", "list", "--json"))}

    def queue(self, name):
        return json.loads(self.barge("queue", "show", name, "--json"))

    def depth(self, name):
        return self.queue(name)["depth"]

    def messages(self, queue):
        return [json.loads(line) for line in self.barge("browse", queue, "--all", "--json").splitlines()]

    def backouts(self, queue):
        eventually(lambda: self.queue(queue)["held"], 0)
        return [message["backouts"] for message in self.messages(queue)]

    def subscriptions(self):
        return {each["name"]: each["depth"] for each in json.loads(self.barge("subscription", "list", "--json"))}


def equal(got, want):
    assert got == want, f"got {got!r}, want {want!r}"


def eventually(get, want):
    deadline = time.monotonic() + PATIENCE
    while get() != want:
        assert time.monotonic() < deadline, f"got {get()!r}, want {want!r}"
        time.sleep(0.01)


@contextlib.contextmanager
def refused(condition, saying=""):
    """The condition chooses the exception that a JMS program gets."""
    try:
        yield
    except Refused as refusal:
        equal(refusal.name, condition)
        assert refusal.description and saying in refusal.description, refusal.description
    else:
        raise AssertionError("it was not refused")


def bodies(messages):
    return [message.body for message in messages]


def counts(messages):
    """JMSRedelivered is whether the count is above 0."""
    return [(message.body, message.delivery_count) for message in messages]


def send(manager, destination, *texts):
    connection = Connection(manager)
    producer = connection.session().producer(destination)
    for text in texts:
        producer.send(text)
    connection.close()


def case_connect(shop):
    connection = Connection(shop, "till")
    offered = set(connection.connection.remote_offered_capabilities)
    assert offered >= set(jms.CAPABILITIES), offered
    assert not {"queue-prefix", "topic-prefix", "failover-server-list"} & set(
        connection.connection.remote_properties or {})
    session = connection.session()
    large = bytes(range(251)) * 10000
    session.producer(Q).send(large, jms.BYTES)
    assert session.consumer(Q).receive().body == large
    connection.close()


def case_client_id_collision(shop):
    first = Connection(shop, "till")
    try:
        Connection(shop, "till")
    except Refused as refusal:
        equal(refusal.name, "amqp:invalid-field")
        equal(repr(refusal.info["invalid-field"]), repr(symbol("container-id")))  # for InvalidClientIDException
    else:
        raise AssertionError("two connections have one client id")
    first.session().producer(Q).send("the first is unharmed")
    Connection(shop, "another").close()
    first.close()
    Connection(shop, "till").close()


def case_sessions(shop):
    connection = Connection(shop)
    sessions = [connection.session() for _ in range(20)]
    consumers = [session.consumer(Q, f"n = {n}") for n, session in enumerate(sessions)]
    for n, session in enumerate(sessions):
        session.producer(Q).send(str(n), properties={"n": int32(n)})
    consumers[0].await_prefetched(1)
    sessions[0].close()
    equal([consumer.receive().body for consumer in consumers[1:]], [str(n) for n in range(1, 20)])
    equal(counts(connection.session().consumer(Q).receive_all()), [("0", 0)])
    connection.close()
    equal(shop.depth("Q"), 0)


def case_destination(shop):
    connection = Connection(shop)
    session = connection.session()
    topic = Destination("Q", "topic")
    subscribers = [session.consumer(topic), session.consumer(topic)]
    session.producer(topic).send("published")
    session.producer(Q).send("queued")
    for subscriber in subscribers:
        equal(bodies(subscriber.receive_all()), ["published"])
    equal(bodies(session.consumer(Q).receive_all()), ["queued"])
    for create in session.producer, session.consumer:
        with refused("amqp:not-found", "MISSING"):
            create(Destination("MISSING"))
    connection.close()
    eventually(shop.subscriptions, {})


def case_send(shop):
    connection = Connection(shop)
    session = connection.session()
    message_id = session.producer(Q).send("two crates", jms_type="order")
    stored, = shop.messages("Q")
    equal((stored["body"], stored["persistent"], stored["priority"]), ("two crates", True, 4))
    equal(stored["properties"]["JMSType"], "order")
    message = session.consumer(Q).receive()
    equal((message.id, message.subject, message.durable, message.priority), (message_id, "order", True, 4))
    equal((message.address, message.delivery_count, message.ttl, message.expiry_time), ("Q", 0, 0, 0))
    producer = session.producer(SMALL)
    producer.send("fits")
    with refused("amqp:resource-limit-exceeded", "SMALL"):
        producer.send("does not")


def case_non_persistent_send_and_close(shop):
    connection = Connection(shop)
    producer = connection.session().producer(Q)
    for n in range(50):
        producer.send(str(n), persistent=False)
    connection.close()
    received = Connection(shop).session().consumer(Q).receive_all()
    equal(bodies(received), [str(n) for n in range(50)])
    assert not any(message.durable for message in received), "a message with no header has become persistent"


def case_priority_and_expiry(shop):
    session = Connection(shop).session()
    producer = session.producer(Q)
    producer.send("lowest", priority=0)
    producer.send("usual", ttl=3600000)
    producer.send("expired", priority=9, ttl=1)
    producer.send("urgent", priority=9)
    eventually(lambda: shop.queue("Q")["expired"], 1)
    received = session.consumer(Q).receive_all()
    equal([(message.body, message.priority) for message in received], [("urgent", 9), ("usual", 4), ("lowest", 0)])
    equal(round(received[1].expiry_time - received[1].creation_time), 3600)


def case_expired_while_prefetched(shop):
    connection = Connection(shop)
    session = connection.session()
    consumer = session.consumer(Q)
    producer = session.producer(Q)
    ttl = 50
    message = None
    while not message:  # on a slow machine it may expire before it is sent
        ttl *= 2
        producer.send("stale", ttl=ttl)
        message = consumer.fetch_no_wait()
    expired = jms.now() + ttl
    eventually(lambda: jms.now() > expired, True)
    consumer.fail(message, undeliverable=True)
    equal(consumer.receive_all(), [])
    connection.close()
    eventually(lambda: shop.depth("Q"), 0)
    equal(shop.depth(DEAD_LETTERS), 0)


def case_annotations(shop):
    session = Connection(shop).session()
    producer = session.producer(Q)
    consumer = session.consumer(Q)
    values = {"boolean": True, "byte": byte(-1), "short": short(2), "int": int32(3), "long": 4, "float": float32(0.5),
              "double": 0.25, "string": "é", "nothing": None}
    kinds = {jms.PLAIN: None, jms.OBJECT: b"\xac\xed\0\5t\0\1a", jms.MAP: values, jms.BYTES: b"\0\xff",
             jms.STREAM: list(values.values()), jms.TEXT: "héllo"}
    for kind, body in kinds.items():
        reply_to = Destination("answers", jms.KINDS[kind % 4])
        producer.send(body, kind, reply_to=reply_to, properties=values)
        message = consumer.receive()
        # A repr shows the type, which Java casts.
        equal(repr(message.body), repr(body))
        equal(repr(message.properties), repr(values))
        equal(message.reply_to, "answers")
        equal({str(key): repr(value) for key, value in message.annotations.items()}, {
            "x-opt-jms-msg-type": repr(byte(kind)),
            "x-opt-jms-dest": repr(byte(0)),
            "x-opt-jms-reply-to": repr(reply_to.code)})


def case_receive(shop):
    connection = Connection(shop)
    session = connection.session()
    consumer = session.consumer(Q)
    producer = session.producer(Q)
    for n in range(20):
        equal(consumer.receive_no_wait(), None)
        producer.send(str(n))
        equal(bodies(consumer.receive_all()), [str(n)])
    consumer.close()
    texts = [str(n) for n in range(1200)]  # more than its credit
    for text in texts:
        producer.send(text, persistent=False)
    producer.close()
    equal(bodies(session.consumer(Q).receive_all()), texts)
    connection.close()
    equal(shop.depth("Q"), 0)


def case_unsettled_at_close(shop):
    send(shop, FUSSY, "acknowledged", "seen", "fetched ahead")
    connection = Connection(shop)
    session = connection.session()
    consumer = session.consumer(FUSSY)
    consumer.await_prefetched(3)
    consumer.receive()
    consumer.fail(consumer.fetch())
    session.close()
    equal(shop.backouts("FUSSY"), [1, 0])
    equal(counts(connection.session().consumer(FUSSY).receive_all()), [("seen", 1), ("fetched ahead", 0)])


def case_prefetched_messages_lose_no_tries(shop):
    """Spring's JmsTemplate takes one message with each consumer. FUSSY allows two backouts."""
    texts = [str(n) for n in range(12)]
    send(shop, FUSSY, *texts)
    for n, text in enumerate(texts):
        connection = Connection(shop)
        session = connection.session()
        consumer = session.consumer(FUSSY)
        consumer.await_prefetched(len(texts) - n)
        equal(counts([consumer.receive()]), [(text, 0)])
        for closed in [consumer, session, connection][n % 3:]:
            closed.close()
    equal((shop.depth("FUSSY"), shop.depth(DEAD_LETTERS)), (0, 0))


def case_unsettled_when_the_connection_is_lost(shop):
    send(shop, Q, "in hand", "perhaps seen", "perhaps seen too")
    connection = Connection(shop)
    connection.session().consumer(Q).await_prefetched(3)
    connection.socket.close()
    equal(shop.backouts("Q"), [1, 0, 0])
    received = Connection(shop).session().consumer(Q).receive_all()
    equal(counts(received), [("in hand", 1), ("perhaps seen", 1), ("perhaps seen too", 1)])


def case_recover(shop):
    """The client replays what it holds, so the manager must leave that with it, and go on sending."""
    texts = [str(n) for n in range(30)]
    send(shop, Q, *texts)
    connection = Connection(shop)
    consumer = connection.session().consumer(Q, prefetch=4)
    held = [consumer.fetch() for _ in texts]
    equal(bodies(held), texts)
    equal(consumer.fetch_no_wait(), None)
    equal(Connection(shop).session().consumer(Q).receive_all(), [])
    equal(shop.queue("Q")["held"], len(texts))
    for message in held:
        consumer.acknowledge(message)
    connection.close()
    equal(shop.depth("Q"), 0)


def case_selector(shop):
    session = Connection(shop).session()
    producer = session.producer(Q)
    producer.send("other", properties={"colour": "red", "weight": int32(1)})
    producer.send("by property", properties={"colour": "red", "weight": 2.5, "rush": True})
    message_id = producer.send("by id")
    producer.send("by correlation", correlation_id=message_id)
    producer.send("by own correlation", correlation_id="order-7")
    producer.send("by binary correlation", correlation_id=b"\x0a\xff")
    producer.send("by type", jms_type="refund")
    producer.send("by priority", priority=8)
    producer.send("by mode", persistent=False)
    producer.close()
    for selector, want in {
        "colour IN ('red', 'blue') AND weight > 2 AND rush": "by property",
        f"JMSMessageID = '{message_id}'": "by id",
        f"JMSCorrelationID = '{message_id}'": "by correlation",
        "JMSCorrelationID = 'order-7'": "by own correlation",
        "JMSCorrelationID = 'ID:AMQP_BINARY:0AFF'": "by binary correlation",
        "JMSType LIKE 'ref%'": "by type",
        "JMSPriority > 4": "by priority",
        "JMSDeliveryMode = 'NON_PERSISTENT'": "by mode",
    }.items():
        consumer = session.consumer(Q, selector)
        equal((selector, bodies(consumer.receive_all())), (selector, [want]))
        consumer.close()
    equal([message["body"] for message in shop.messages("Q")], ["other"])

    subscriber = session.consumer(PRICES, "weight > 2")
    publisher = session.producer(PRICES)
    publisher.send("light", properties={"weight": 1})
    publisher.send("heavy", properties={"weight": 3})
    equal(bodies(subscriber.receive_all()), ["heavy"])


def case_no_local(shop):
    session = Connection(shop).session()
    subscriber = session.consumer(PRICES, no_local=True)
    session.producer(PRICES).send("its own")
    send(shop, PRICES, "another's")
    equal(bodies(subscriber.receive_all()), ["another's"])


def case_browse(shop):
    session = Connection(shop).session()
    equal(session.browse(Q), [])
    producer = session.producer(Q)
    texts = [str(n) for n in range(300)]
    for n, text in enumerate(texts):
        producer.send(text, persistent=False, properties={"n": n})
    producer.close()
    equal(bodies(session.browse(Q)), texts)
    equal(bodies(session.browse(Q, prefetch=7)), texts)
    equal(bodies(session.browse(Q, "n >= 298")), texts[298:])
    equal(counts(session.consumer(Q).receive_all()), [(text, 0) for text in texts])


def serve(manager, queue):
    """Answers one request. A JMS reply is persistent unless the program says otherwise."""
    connection = Connection(manager)
    session = connection.session()
    request = session.consumer(queue).receive()
    session.producer(jms.reply_destination(request)).send(request.body.upper(), correlation_id=request.id)
    connection.close()


def case_temporary_queue(shop):
    connection = Connection(shop)
    before = shop.queues().keys()
    replies = connection.temporary()
    equal(len(shop.queues().keys() - before), 1)
    for text in "one", "two":  # it outlives its sessions and consumers
        session = connection.session()
        request_id = session.producer(Q).send(text, reply_to=replies)
        serve(shop, Q)
        reply = session.consumer(replies).receive()
        equal((reply.body, reply.correlation_id), (text.upper(), request_id))
        session.close()
    replies.delete()
    eventually(lambda: shop.queues().keys(), before)
    assert connection.temporary().name != replies.name
    connection.close()
    eventually(lambda: shop.queues().keys(), before)


def case_temporary_topic(shop):
    connection = Connection(shop)
    replies = connection.temporary("temporary-topic")
    session = connection.session()
    subscribers = [session.consumer(replies), session.consumer(replies)]
    session.producer(Q).send("one", reply_to=replies)
    serve(shop, Q)
    for subscriber in subscribers:
        equal(bodies(subscriber.receive_all()), ["ONE"])
    connection.close()
    eventually(shop.subscriptions, {})


def case_request_to_another_manager(shop, hq):
    connection = Connection(shop)
    replies = connection.temporary()
    session = connection.session()
    request_id = session.producer(Destination("ORDERS@HQ")).send("two crates", reply_to=replies)
    consumer = session.consumer(replies, f"JMSCorrelationID = '{request_id}'")
    serve(hq, ORDERS)
    reply = consumer.receive()
    equal((reply.body, reply.correlation_id), ("TWO CRATES", request_id))
    equal((hq.depth("ORDERS"), hq.depth(DEAD_LETTERS), shop.depth(DEAD_LETTERS)), (0, 0, 0))


def case_producer_with_no_destination(shop):
    connection = Connection(shop)
    session = connection.session()
    topic = Destination("Q", "topic")
    destinations = [Q, ORDERS, topic, connection.temporary(), connection.temporary("temporary-topic")]
    consumers = [session.consumer(destination) for destination in destinations]
    producer = session.producer()
    with refused("amqp:not-found", "MISSING"):
        producer.send("lost", to=Destination("MISSING"))
    for n, destination in enumerate(destinations):
        producer.send(str(n), to=destination)
    equal([bodies(consumer.receive_all()) for consumer in consumers], [[str(n)] for n in range(len(destinations))])


def case_transaction(shop):
    send(shop, Q, "order")
    connection = Connection(shop)
    onlooker = connection.session().consumer(ORDERS)
    idle = connection.session(transacted=True)
    undecided = connection.session(transacted=True)
    undecided.producer(ORDERS).send("never committed")
    session = connection.session(transacted=True)
    equal(session.consumer(Q).receive().body, "order")
    producer = session.producer(ORDERS)
    producer.send("invoice")
    producer.send("receipt")
    producer.close()  # as JmsTemplate does before it commits
    idle.commit()
    equal((onlooker.receive_all(), shop.depth("Q")), ([], 1))
    session.commit()
    equal((bodies(onlooker.receive_all()), shop.depth("Q")), (["invoice", "receipt"], 0))
    session.commit()
    connection.close()
    eventually(lambda: shop.depth("ORDERS"), 0)


def case_refused_send_fails_the_commit(shop):
    """The client does not wait for a transacted send, so only the commit can tell it."""
    send(shop, Q, "order")
    session = Connection(shop).session(transacted=True)
    consumer = session.consumer(Q)
    consumer.receive()
    producer = session.producer(SMALL)
    producer.send("fits")
    producer.send("does not")
    with refused("amqp:resource-limit-exceeded", "SMALL"):  # it takes amqp:transaction:rollback as "in doubt"
        session.commit()
    equal(shop.depth("SMALL"), 0)
    equal(consumer.receive().body, "order")
    producer.send("fits")
    session.commit()
    equal((shop.depth("Q"), shop.depth("SMALL")), (0, 1))


def case_rollback(shop):
    send(shop, Q, "one", "two", "three", "four")
    connection = Connection(shop)
    session = connection.session(transacted=True)
    consumer = session.consumer(Q)
    consumer.await_prefetched(4)
    producer = session.producer(ORDERS)
    for count in range(3):
        equal(counts([consumer.receive(), consumer.receive()]), [("one", count), ("two", count)])
        producer.send("undone")
        session.rollback()
    equal(counts(consumer.receive_all()), [("one", 3), ("two", 3), ("three", 0), ("four", 0)])
    session.close()
    equal((shop.backouts("Q"), shop.depth("ORDERS")), ([4, 4, 1, 1], 0))


def case_rollback_moves_a_poison_message_aside(shop):
    send(shop, FUSSY, "poison", "good")
    session = Connection(shop).session(transacted=True)
    consumer = session.consumer(FUSSY)
    for count in range(2):
        equal(counts([consumer.receive()]), [("poison", count)])
        session.rollback()
    equal(counts(consumer.receive_all()), [("good", 0)])
    session.commit()
    equal(([message["body"] for message in shop.messages(DEAD_LETTERS)], shop.depth("FUSSY")), (["poison"], 0))


def case_long_messages_in_a_transaction(shop):
    """They take another way through the listener than short ones, and must keep their places among those."""
    long = bytes(range(251)) * 4000
    sent = [long, b"short", long[1:]]
    connection = Connection(shop)
    session = connection.session(transacted=True)
    producer = session.producer(Q)
    for end in session.rollback, session.commit:
        for body in sent:
            producer.send(body, jms.BYTES)
        end()
    assert bodies(connection.session().browse(Q)) == sent
    consumer = session.consumer(Q)
    assert consumer.receive_no_wait().body == long
    session.rollback()
    assert counts(consumer.receive_all()) == list(zip(sent, [1, 0, 0]))
    session.commit()
    equal(shop.depth("Q"), 0)


def case_xa_is_refused_by_name(shop):
    connection = Connection(shop)
    session = connection.session(transacted=True)
    with refused("amqp:not-implemented", "XA"):
        connection.session().attach_coordinator("amqp:distributed-transactions")
    with refused("amqp:not-implemented", "XA"):
        global_id = described(0x35, [int32(1), b"global", b"branch"])
        connection.outcome(session.control(jms.DECLARE, global_id))
    local = connection.session(transacted=True)
    local.producer(Q).send("local")
    local.commit()
    equal(shop.depth("Q"), 1)


def case_durable_subscription(shop):
    connection = Connection(shop, "till")
    session = connection.session()
    subscriber = session.subscriber(PRICES, "watch")
    send(shop, PRICES, "taken", "fetched ahead")
    subscriber.await_prefetched(2)
    equal(subscriber.receive().body, "taken")
    subscriber.close()
    send(shop, PRICES, "while detached")
    connection.close()
    send(shop, PRICES, "while disconnected")

    equal(Connection(shop, "another").session().subscriber(PRICES, "watch").receive_all(), [])
    connection = Connection(shop, "till")
    session = connection.session()
    subscriber = session.subscriber(PRICES, "watch")
    equal(bodies(subscriber.receive_all()), ["fetched ahead", "while detached", "while disconnected"])
    subscriber.close()

    send(shop, PRICES, "for the old selector")
    subscriber = session.subscriber(PRICES, "watch", "JMSPriority = 4")
    send(shop, PRICES, "for the new")
    equal(bodies(subscriber.receive_all()), ["for the new"])


def case_unsubscribe(shop):
    connection = Connection(shop, "till")
    session = connection.session()
    session.subscriber(PRICES, "watch").close()
    send(shop, PRICES, "unread")
    equal(shop.subscriptions(), {"till:watch": 1})
    with refused("amqp:not-found"):
        Connection(shop, "another").unsubscribe("watch")
    connection.unsubscribe("watch")
    equal(shop.subscriptions(), {})
    with refused("amqp:not-found"):
        connection.unsubscribe("watch")
    equal(session.subscriber(PRICES, "watch").receive_all(), [])


def require_shared(shop, subscribers):
    """Each has a credit of 1, so both must take part."""
    send(shop, PRICES, "one", "two")
    for subscriber in subscribers:
        subscriber.await_prefetched(1)
    equal(sorted(body for subscriber in subscribers for body in bodies(subscriber.receive_all())), ["one", "two"])


def case_shared_subscription(shop):
    connection = Connection(shop, "till")
    for durable, names in (True, ["work", "work|2"]), (False, ["work|volatile1", "work|volatile2"]):
        subscribers = [connection.session().subscriber(PRICES, name, durable=durable, shared=True, prefetch=1)
                       for name in names]
        require_shared(shop, subscribers)
        subscribers[0].close()
        send(shop, PRICES, "for the one that is left")
        equal(bodies(subscribers[1].receive_all()), ["for the one that is left"])
        subscribers[1].close()
    # The durable one has had all that the volatile one had, which has gone with its last consumer.
    eventually(shop.subscriptions, {"till:work": 3})


def case_shared_subscription_with_no_client_id(shop):
    connections = [Connection(shop), Connection(shop)]
    subscribers = [each.session().subscriber(PRICES, "work|global", shared=True, prefetch=1) for each in connections]
    require_shared(shop, subscribers)
    stranger = Connection(shop)
    with refused("amqp:resource-locked"):
        stranger.unsubscribe("work")
    with refused("amqp:resource-locked"):
        stranger.session().subscriber(Destination("news", "topic"), "work|global", shared=True)
    require_shared(shop, subscribers)
    for connection in connections:
        connection.close()
    send(shop, PRICES, "kept")
    equal(shop.subscriptions(), {"work": 1})
    stranger.unsubscribe("work")
    equal(shop.subscriptions(), {})

    subscribers = [Connection(shop).session().subscriber(PRICES, "work|global-volatile1", durable=False, shared=True,
                                                         prefetch=1) for _ in range(2)]
    require_shared(shop, subscribers)
    for subscriber in subscribers:
        subscriber.connection.close()
    eventually(shop.subscriptions, {})


def case_delivery_delay(shop):
    session = Connection(shop).session()
    for destination in Q, PRICES:
        consumer = session.consumer(destination)
        producer = session.producer(destination)
        producer.send("in an hour", delay=3600000)
        producer.send("at once")
        producer.send("soon", delay=300)
        equal(consumer.receive().body, "at once")
        message = consumer.receive()
        equal(message.body, "soon")
        assert jms.now() >= message.annotations["x-opt-delivery-time"], "it came early"
        equal(consumer.receive_all(), [])
    equal(shop.queue("Q")["delayed"], 1)


globals()["case_" + sys.argv[1]](*map(Manager, sys.argv[2::2], sys.argv[3::2]))
