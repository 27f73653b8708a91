<?php
$conn = new Stomp("tcp://127.0.0.1:$argv[1]", "ann", "se:sa me");
$conn->setReadTimeout(60);
for ($n = 0; $n < 20; $n++) {
    $conn->send("/queue/Q", "é $n", ["note" => "a:b", "receipt" => "sent $n"]) or exit(1);
}
$conn->subscribe("/queue/Q");
for ($n = 0; $n < 21; $n++) {
    $frame = $conn->readFrame();
    echo $frame->body, " ", $frame->headers["note"], "\n";
    $conn->ack($frame) or exit(1);
}
