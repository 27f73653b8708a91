# Arguments: PORT PHASE. In the phase "first", each client here subscribes both ways, publishes, prints its two
# copies, and leaves. In "again" it resumes the durable subscription, prints two messages, and deletes it.
import queue
import sys

import stomp

frames = queue.Queue()


class Listener(stomp.ConnectionListener):
    def on_message(self, frame):
        frames.put(frame)

    on_receipt = on_error = on_message


port, phase = int(sys.argv[1]), sys.argv[2]
durable = {"durable-subscription-name": "prices"}  # as for Artemis
conn = stomp.Connection12([("127.0.0.1", port)])
conn.set_listener("", Listener())
conn.connect(wait=True, headers={"client-id": "python"})
conn.subscribe("/topic/py.#", id="1", ack="client", headers=durable)
if phase == "first":
    conn.subscribe("/topic/py.*", id="2", ack="client")
    conn.send("/topic/py.live", "é")
for _ in range(2):
    frame = frames.get()
    assert frame.cmd == "MESSAGE", frame
    print(frame.headers["destination"], frame.body)
    conn.ack(frame.headers["ack"])
if phase == "again":
    conn.unsubscribe("1", headers=durable)
conn.disconnect(receipt="bye")
assert frames.get().cmd == "RECEIPT"
