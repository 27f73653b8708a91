globalThis.WebSocket = require("ws");
const { Client } = require("@stomp/stompjs");

const [port, phase] = process.argv.slice(2);
const durable = { durable: "true", "auto-delete": "false" }; // as for RabbitMQ
const client = new Client({ brokerURL: `ws://127.0.0.1:${port}/ws` });
client.onStompError = (frame) => { throw new Error(frame.body); };
client.onConnect = () => {
  let left = 2;
  const print = (message) => {
    console.log(message.headers.destination, message.body);
    message.ack();
    if (--left > 0) return;
    if (phase === "again") subscription.unsubscribe({ ...durable });
    client.deactivate();
  };
  const subscription = client.subscribe("/topic/js.#", print, { ...durable, id: "node", ack: "client" });
  if (phase === "first") {
    client.subscribe("/topic/js.*", print, { ack: "client" });
    client.publish({ destination: "/topic/js.live", body: "é" });
  }
};
client.activate();
