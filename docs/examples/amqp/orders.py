"""Sends an order, and then takes it off its queue. Usage: orders.py amqp://HOST:PORT"""
import sys

from proton import Message
from proton.utils import BlockingConnection

connection = BlockingConnection(sys.argv[1])

# send returns once the message is synced, and raises an exception if it is refused.
sender = connection.create_sender("ORDERS")
sender.send(Message(body="two crates", durable=True, properties={"shop": 17}))

receiver = connection.create_receiver("ORDERS", credit=10)
order = receiver.receive(timeout=10)
print(f"shop {order.properties['shop']} wants {order.body}")
receiver.accept()

connection.close()
