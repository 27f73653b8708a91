// Sends an order over WebSocket, takes it back, and acknowledges it.
//   npm install @stomp/stompjs ws
//   node orders.js ws://127.0.0.1:1414/ws
globalThis.WebSocket ??= require("ws"); // a browser has its own
const { Client } = require("@stomp/stompjs");

const client = new Client({ brokerURL: process.argv[2] });
client.onStompError = (frame) => {
  console.error(frame.body);
  process.exit(1);
};
client.onConnect = () => {
  client.publish({ destination: "/queue/ORDERS", body: "two crates", headers: { persistent: "true" } });
  client.subscribe("/queue/ORDERS", (message) => {
    console.log(message.body);
    client.watchForReceipt("removed", () => client.deactivate());
    message.ack({ receipt: "removed" });
  }, { ack: "client-individual", "prefetch-count": "1" });
};
client.activate();
