"""Proton's engine on a socket, one step at a time, so that a test chooses each frame and its order."""
import select
import socket
import time
import uuid

import proton
from proton import Data, Delivery, Described, Endpoint, Link, Message, SSLDomain, ulong

PATIENCE = 60  # seconds


class Refused(Exception):
    """The manager has ended a link or the connection."""

    def __init__(self, condition):
        super().__init__(condition)
        self.name = condition and condition.name
        self.description = condition and condition.description
        self.info = condition and condition.info


def encode(*values):
    data = Data()
    for value in values:
        data.put_object(value)
    return data.encode()


def decode(encoded):
    """Returns the first value, and the bytes after it."""
    data = Data()
    length = data.decode(encoded)
    data.rewind()
    data.next()
    return data.get_object(), encoded[length:]


def described(code, value):
    return Described(ulong(code), value)


class Peer:
    def __init__(self, address, mechanism="ANONYMOUS", user="", password="", ca="", certificate="", idle=0):
        host, port = address.split(":")
        self.socket = socket.create_connection((host, int(port)))
        self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.connection = proton.Connection()
        self.connection.container = str(uuid.uuid4())
        self.transport = proton.Transport()
        self.transport.idle_timeout = idle / 1000
        if mechanism:
            self.transport.sasl().allowed_mechs(mechanism)
            self.transport.sasl().allow_insecure_mechs = True
        if user:
            self.connection.user = user
            self.connection.password = password
        if ca:
            domain = SSLDomain(SSLDomain.MODE_CLIENT)
            domain.set_trusted_ca_db(ca)
            domain.set_peer_authentication(SSLDomain.VERIFY_PEER)  # it cannot match an IP address
            if certificate:
                domain.set_credentials(certificate, certificate, None)
            proton.SSL(self.transport, domain)

    def open(self):
        self.transport.bind(self.connection)
        self.connection.open()
        self.until(lambda: not self.connection.state & Endpoint.REMOTE_UNINIT)

    def close(self):
        self.end(self.connection)

    def begin(self):
        session = self.connection.session()
        session.open()
        self.until(lambda: not session.state & Endpoint.REMOTE_UNINIT)
        return session

    def attach(self, link):
        """A refusal is an answer with no terminus, and then a detach with the reason."""
        link.open()
        self.until(lambda: not link.state & Endpoint.REMOTE_UNINIT)
        terminus = link.remote_target if link.is_sender else link.remote_source
        if terminus.type == proton.Terminus.UNSPECIFIED:
            self.end(link)
            raise Refused(None)
        return link

    def end(self, endpoint):
        """Closes a link, a session or the connection, and waits for the manager to."""
        endpoint.close()
        self.flush()
        self.until(lambda: endpoint.state & Endpoint.REMOTE_CLOSED)
        if endpoint.remote_condition:
            raise Refused(endpoint.remote_condition)

    def transfer(self, sender, encoded, state=None):
        """Sends a message, and does not wait for its outcome."""
        self.until(lambda: sender.credit > 0, sender)
        delivery = sender.delivery(sender.delivery_tag())
        if state:
            delivery.local.data = state.value
            delivery.update(state.descriptor)
        sender.stream(encoded)
        sender.advance()
        if sender.snd_settle_mode == Link.SND_SETTLED:
            delivery.settle()
        self.flush()
        return delivery

    def outcome(self, delivery):
        """Waits until the manager has settled a delivery, which it must not have rejected."""
        self.until(lambda: delivery.settled, delivery.link)
        delivery.settle()
        if delivery.remote_state == Delivery.REJECTED:
            raise Refused(delivery.remote.condition)
        return delivery.remote_state

    def receive(self, receiver):
        """Waits for a message, and returns it with its delivery and its bytes."""
        self.until(lambda: receiver.current and not receiver.current.partial, receiver)
        message = Message()
        message.delivery = receiver.current
        message.encoded = receiver.recv(message.delivery.pending)
        receiver.advance()
        message.decode(message.encoded)
        return message

    def drain(self, receiver):
        receiver.drain(0)
        self.flush()
        self.until(lambda: not receiver.draining(), receiver)
        self.flush()

    def until(self, done, link=None):
        deadline = time.monotonic() + PATIENCE
        while not done():
            if link and link.state & Endpoint.REMOTE_CLOSED:
                raise Refused(link.remote_condition)
            if self.connection.state & Endpoint.REMOTE_CLOSED or self.transport.capacity() < 0:
                raise Refused(self.connection.remote_condition or self.transport.condition)
            assert time.monotonic() < deadline, "the manager has not answered"
            self.step()

    def step(self, *others):
        """Writes what is due, and reads what comes within a moment. It returns the files that can be read."""
        self.transport.tick(time.monotonic())
        self.flush()
        capacity = self.transport.capacity()
        readable, _, _ = select.select([self.socket, *others] if capacity > 0 else others, [], [], 0.05)
        if self.socket in readable:
            data = self.socket.recv(capacity)
            if data:
                self.read(data)
            else:
                self.transport.close_tail()
        return readable

    def flush(self):
        while self.transport.pending() > 0:
            data = self.transport.peek(self.transport.pending())
            self.transport.pop(len(data))
            self.write(data)

    def read(self, data):
        self.transport.push(data)

    def write(self, data):
        self.socket.sendall(data)
