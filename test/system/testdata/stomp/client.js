globalThis.WebSocket = require("ws");
const { Client, Versions } = require("@stomp/stompjs");

const [port, version] = process.argv.slice(2);
const client = new Client({
  brokerURL: `ws://127.0.0.1:${port}/ws`, stompVersions: new Versions([version]),
  connectHeaders: { login: "ann", passcode: "se:sa me" }, splitLargeFrames: true, maxWebSocketChunkSize: 16,
});
client.onStompError = (frame) => { throw new Error(frame.body); };
client.onConnect = () => {
  for (let n = 0; n < 20; n++) client.publish({ destination: "/queue/Q", body: `é ${n}`, headers: { note: "a:b" } });
  let left = 21;
  client.subscribe("/queue/Q", (message) => {
    console.log(message.body, message.headers.note);
    message.ack();
    if (--left === 0) client.deactivate();
  }, { ack: "client-individual" });
};
client.activate();
