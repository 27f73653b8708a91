<?php
[, $port, $phase] = $argv;
$durable = ["activemq.subscriptionName" => "php"]; // which ActiveMQ once needed to equal the client-id
$conn = new Stomp("tcp://127.0.0.1:$port", "", "", ["client-id" => "php"]);
$conn->setReadTimeout(60);
$conn->subscribe("/topic/php.>", $durable);
if ($phase == "first") {
    $conn->subscribe("/topic/php.*");
    $conn->send("/topic/php.live", "é");
}
for ($n = 0; $n < 2; $n++) {
    $frame = $conn->readFrame();
    echo $frame->headers["destination"], " ", $frame->body, "\n";
    $conn->ack($frame) or exit(1);
}
if ($phase == "again") {
    $conn->unsubscribe("/topic/php.>", $durable) or exit(1);
}
