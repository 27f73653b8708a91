require "stomp"

port, version = ARGV
conn = Stomp::Connection.new(
  hosts: [{ host: "127.0.0.1", port: port.to_i, login: "ann", passcode: "se:sa me" }], reliable: false,
  connect_headers: version == "1.0" ? {} : { "accept-version" => version, "host" => "any", "heart-beat" => "5000,5000" }
)
conn.begin("t")
20.times { |n| conn.publish("/queue/Q", "é #{n}", note: "a:b", transaction: "t") }
conn.commit("t")
conn.subscribe("/queue/Q", id: "1", ack: "client-individual")
21.times do
  frame = conn.receive
  abort frame.body unless frame.command == "MESSAGE"
  puts "#{frame.body} #{frame.headers["note"]}"
  conn.ack(frame.headers[version == "1.2" ? "ack" : "message-id"], subscription: "1")
end
conn.disconnect(receipt: "bye")
abort "no receipt" unless conn.disconnect_receipt.command == "RECEIPT"
