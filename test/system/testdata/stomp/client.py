# Arguments: PORT VERSION. Each client here sends 20 messages, and then prints and acknowledges 21.
import queue
import sys

import stomp

frames = queue.Queue()


class Listener(stomp.ConnectionListener):
    def on_message(self, frame):
        frames.put(frame)

    on_receipt = on_error = on_message


port, version = int(sys.argv[1]), sys.argv[2]
kind = {"1.0": stomp.Connection10, "1.1": stomp.Connection11, "1.2": stomp.Connection12}[version]
conn = kind([("127.0.0.1", port)])
conn.set_listener("", Listener())
conn.connect("ann", "se:sa me", wait=True)
for n in range(20):
    conn.send("/queue/Q", f"é {n}", headers={"note": "a:b"})
conn.subscribe("/queue/Q", id="1", ack="client", headers={"prefetch-count": 3})
for _ in range(21):
    frame = frames.get()
    assert frame.cmd == "MESSAGE", frame
    print(frame.body, frame.headers["note"])
    if version == "1.1":
        conn.ack(frame.headers["message-id"], "1")
    else:
        conn.ack(frame.headers["ack" if version == "1.2" else "message-id"])
conn.disconnect(receipt="bye")
assert frames.get().cmd == "RECEIPT"
