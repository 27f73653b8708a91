require "stomp"

port, phase = ARGV
durable = { "activemq.subscriptionName" => "prices" } # as for ActiveMQ Classic
conn = Stomp::Connection.new(
  hosts: [{ host: "127.0.0.1", port: port.to_i }], reliable: false,
  connect_headers: { "accept-version" => "1.1", "host" => "any", "client-id" => "ruby" }
)
conn.subscribe("/topic/rb.>", durable.merge(id: "1", ack: "client"))
if phase == "first"
  conn.subscribe("/topic/rb.*", id: "2", ack: "client")
  conn.begin("t")
  conn.publish("/topic/rb.live", "é", transaction: "t")
  conn.commit("t")
end
2.times do
  frame = conn.receive
  abort frame.body unless frame.command == "MESSAGE"
  puts "#{frame.headers["destination"]} #{frame.body}"
  conn.ack(frame.headers["message-id"], subscription: frame.headers["subscription"])
end
conn.unsubscribe("/topic/rb.>", durable.merge(id: "1")) if phase == "again"
conn.disconnect(receipt: "bye")
abort "no receipt" unless conn.disconnect_receipt.command == "RECEIPT"
