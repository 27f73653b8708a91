use strict;
use warnings;
use Net::Stomp;

my $conn = Net::Stomp->new({ hostname => '127.0.0.1', port => $ARGV[0] });
$conn->connect({ login => 'ann', passcode => 'se:sa me' })->command eq 'CONNECTED' or die;
$conn->send_with_receipt({ destination => '/queue/Q', body => "é $_", note => 'a:b' }) or die for 0 .. 9;
$conn->send_transactional({ destination => '/queue/Q', body => "é $_", note => 'a:b' }) or die for 10 .. 19;
$conn->subscribe({ destination => '/queue/Q', ack => 'client', 'activemq.prefetchSize' => 1 });
for (1 .. 21) {
    my $frame = $conn->receive_frame;
    print $frame->body, ' ', $frame->headers->{note}, "\n";
    $conn->ack({ frame => $frame });
}
$conn->disconnect;
