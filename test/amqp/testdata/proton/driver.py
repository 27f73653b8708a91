"""Drives Proton by the commands that driver_test.go describes."""
import collections
import json
import sys
import uuid

from proton import (UNDESCRIBED, Array, Condition, Data, Delivery, Described, Link, Message, byte, char, decimal32,
                    decimal64, decimal128, float32, int32, short, symbol, timestamp, ubyte, uint, ulong, ushort)

from peer import Peer, Refused, decode, described, encode

ID = uuid.UUID("00112233-4455-6677-8899-aabbccddeeff")
SIMPLE = {
    "null": None, "true": True, "false": False,
    "ubyte": ubyte(255), "ushort": ushort(65535), "uint": uint(2**32 - 1), "ulong": ulong(2**64 - 1),
    "uint0": uint(0), "ulong0": ulong(0), "smalluint": uint(7), "smallulong": ulong(7),
    "byte": byte(-128), "short": short(-32768), "int": int32(-2**31), "long": -2**63,
    "smallint": int32(-7), "smalllong": -7,
    "float": float32(1.5), "double": 0.1, "infinity": float("inf"), "nan": float("nan"),
    "decimal32": decimal32(0x32000019), "decimal64": decimal64(0x31a0000000000019),
    "decimal128": decimal128(bytes(range(16))),
    "char": char("é"), "timestamp": timestamp(1700000000123), "uuid": ID,
    "binary": b"\0\xff", "string": "é\U0001f6a2", "empty": "", "longstring": "s" * 300, "symbol": symbol("sym"),
}
EVERY = SIMPLE | {
    "list": [1, "two", [None], []],
    "map": {"a": {symbol("b"): 1}, ulong(2): b"c"},
    "array": Array(UNDESCRIBED, Data.INT, 1, 2, 3),
    "describedarray": Array(symbol("example:word"), Data.STRING, "a", "b"),
    "described": Described(symbol("example:point"), [1.0, 2.0]),
}
HEADER, ANNOTATIONS, PROPERTIES, APPLICATION, DATA, SEQUENCE, VALUE, FOOTER = 0x70, *range(0x72, 0x79)
# Each has an id, so that every type of id is tried, and the sections of its body.
SAMPLES = {
    "text": ("id", [(VALUE, "héllo")]),
    "binary": (b"\0id", [(VALUE, b"\0\xff")]),
    "number": (ulong(7), [(VALUE, short(7))]),
    "map": (ID, [(VALUE, EVERY)]),
    "list": ("id", [(VALUE, list(EVERY.values()))]),
    "null": (None, [(VALUE, None)]),
    "data": ("id", [(DATA, b"\0\xff")]),
    "several-data": ("id", [(DATA, b"one"), (DATA, b""), (DATA, b"three")]),
    "sequences": ("id", [(SEQUENCE, list(EVERY.values())), (SEQUENCE, ["more"])]),
    "long-data": ("id", [(DATA, bytes(range(251)) * 20000)]),
    "long-text": ("id", [(VALUE, "élan, " * 720000)]),
}


def sample(name):
    """Returns the sections after the header. Proton's Message has no footer, and only one section of body."""
    message_id, body = SAMPLES[name]
    properties = [message_id, b"app", "ORDERS", "subject", "REPLIES@SHOP", message_id, symbol("application/x-sample"),
                  symbol("identity"), timestamp(4102444800000), timestamp(1700000000123), "group", uint(3), "replies"]
    annotations = {symbol("x-opt-" + key): value for key, value in EVERY.items()}
    sections = [(ANNOTATIONS, annotations), (PROPERTIES, properties), (APPLICATION, SIMPLE), *body,
                (FOOTER, {symbol("x-opt-digest"): b"\1\2"})]
    return b"".join(encode(described(*section)) for section in sections)


class Driver:
    def __init__(self, peer):
        self.peer = peer
        peer.open()
        self.session = peer.begin()
        self.unsettled = collections.deque()

    def do_sender(self, address, mode=""):
        link = self.session.sender(str(uuid.uuid4()))
        link.target.address = address
        if mode == "settled":
            link.snd_settle_mode = Link.SND_SETTLED
        self.sender = self.peer.attach(link)

    def do_receiver(self, address, mode=""):
        link = self.session.receiver(str(uuid.uuid4()))
        if address == "dynamic":
            link.source.dynamic = True
        else:
            link.source.address = address
        if mode == "settled":
            link.snd_settle_mode = Link.SND_SETTLED
        if mode == "second":
            link.rcv_settle_mode = Link.RCV_SECOND
        self.receiver = self.peer.attach(link)
        return link.remote_source.address

    def send(self, encoded):
        delivery = self.peer.transfer(self.sender, encoded)
        if self.sender.snd_settle_mode == Link.SND_SETTLED:
            return "sent"
        try:
            return str(self.peer.outcome(delivery)).lower()
        except Refused as refusal:
            return "rejected " + refusal.name

    def do_send(self, text, reply_to=None):
        return self.send(Message(text, durable=True, reply_to=reply_to).encode())

    def do_send_sample(self, name):
        return self.send(encode(described(HEADER, [True, ubyte(7)])) + sample(name))

    def do_credit(self, count):
        self.receiver.flow(int(count))

    def do_drain(self):
        self.peer.drain(self.receiver)

    def do_receive(self):
        message = self.peer.receive(self.receiver)
        assert message.delivery.settled == (self.receiver.snd_settle_mode == Link.SND_SETTLED)
        self.unsettled.append(message.delivery)
        return f"{message.body} {message.delivery_count} {message.reply_to or ''}".strip()

    def do_receive_sample(self, name):
        message = self.peer.receive(self.receiver)
        self.unsettled.append(message.delivery)
        self.do_settle("accepted")
        header, rest = decode(message.encoded)
        if not message.durable or message.priority != 7:
            return f"the header is {header}"
        return "same" if rest == sample(name) else f"it begins {rest[:3000]}"

    def do_settle(self, outcome):
        delivery = self.unsettled.popleft()
        delivery.local.failed = outcome in ("failed", "undeliverable")
        delivery.local.undeliverable = outcome == "undeliverable"
        if outcome == "rejected":
            delivery.local.condition = Condition("example:unwanted", "not today")
        states = {"accepted": Delivery.ACCEPTED, "released": Delivery.RELEASED, "rejected": Delivery.REJECTED}
        delivery.update(states.get(outcome, Delivery.MODIFIED))
        if self.receiver.rcv_settle_mode == Link.RCV_SECOND:
            self.peer.until(lambda: delivery.settled, self.receiver)
        delivery.settle()

    def do_close(self):
        self.peer.close()


def main():
    peer = Peer(**json.loads(sys.argv[1]))
    try:
        driver = Driver(peer)
    except Refused as refusal:
        print("error", refusal.name)
        return
    print("ok", flush=True)
    while True:
        if sys.stdin not in peer.step(sys.stdin):
            continue
        line = sys.stdin.readline()
        if not line:
            return
        verb, *args = line.split()
        try:
            answer = getattr(driver, "do_" + verb.replace("-", "_"))(*args) or "ok"
        except Refused as refusal:
            answer = f"error {refusal.name}"
        peer.flush()
        print(answer, flush=True)


main()
