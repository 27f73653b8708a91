"""Request and reply across two managers, with stomp.py.

    prices.py serve HQ_PORT           answers requests on PRICES, for ever
    prices.py ask BRANCH_PORT ITEM    asks PRICES at HQ, and prints the answer
"""
import queue
import sys

import stomp


class Inbox(stomp.ConnectionListener):
    def __init__(self):
        self.frames = queue.Queue()

    def on_message(self, frame):
        self.frames.put(frame)

    def on_error(self, frame):
        self.frames.put(SystemExit(frame.body))

    def on_disconnected(self):
        self.frames.put(SystemExit("the connection has ended"))

    def next(self):
        frame = self.frames.get()
        if isinstance(frame, SystemExit):
            raise frame
        return frame


role, port = sys.argv[1], int(sys.argv[2])
conn, inbox = stomp.Connection12([("127.0.0.1", port)]), Inbox()
conn.set_listener("inbox", inbox)
conn.connect(wait=True)

if role == "ask":
    conn.send("/queue/PRICES@HQ", sys.argv[3], headers={"reply-to": "/temp-queue/answers"})
    print(inbox.next().body)
    conn.disconnect()
else:
    conn.subscribe("/queue/PRICES", id="1", ack="client-individual")
    while True:
        request = inbox.next()
        tx = conn.begin()  # the reply goes, and the request is removed, together
        conn.send(request.headers["reply-to"], f"{request.body}: 4.50", transaction=tx)
        conn.ack(request.headers["ack"], transaction=tx)
        conn.commit(tx)
