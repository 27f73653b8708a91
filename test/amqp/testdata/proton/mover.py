"""Moves messages from one queue to another in transactions, for ever, and prints a line for each commit.

Usage: mover.py HOST:PORT FROM TO
"""
import collections
import logging
import random
import sys

from proton import Message
from proton.handlers import MessagingHandler, TransactionHandler
from proton.reactor import Container


class Mover(MessagingHandler, TransactionHandler):
    def __init__(self, address, source, target):
        super().__init__(prefetch=20, auto_accept=False)
        self.address = address
        self.source = source
        self.target = target
        self.fetched = collections.deque()
        self.transaction = None

    def on_start(self, event):
        self.container = event.container
        self.connection = self.container.connect(self.address, reconnect=False)
        self.sender = self.container.create_sender(self.connection, self.target)
        self.container.create_receiver(self.connection, self.source)
        self.declare()

    def declare(self):
        self.container.declare_transaction(self.connection, handler=self)

    def on_transaction_declared(self, event):
        self.transaction = event.transaction
        self.move()

    def on_message(self, event):
        self.fetched.append((event.delivery, event.message))
        self.move()

    def on_sendable(self, event):
        self.move()

    def move(self):
        # Proton would let the discharge overtake a message that waits for credit.
        count = min(random.randint(1, 5), len(self.fetched), self.sender.credit)
        if not self.transaction or count == 0:
            return
        for _ in range(count):
            delivery, message = self.fetched.popleft()
            self.transaction.send(self.sender, Message(message.body, durable=True))
            self.transaction.accept(delivery)
        self.transaction.discharge(failed=random.random() < 0.1)
        self.transaction = None

    def on_transaction_committed(self, event):
        print("committed", flush=True)
        self.declare()

    def on_transaction_aborted(self, event):
        self.declare()

    def on_transaction_commit_failed(self, event):
        self.declare()

    def on_connection_remote_close(self, event):
        self.connection.close()


logging.disable()  # a lost connection is no news
while True:
    Container(Mover(*sys.argv[1:])).run()
