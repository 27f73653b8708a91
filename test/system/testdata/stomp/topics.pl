use strict;
use warnings;
use Net::Stomp;

my ($port, $phase) = @ARGV;
my %durable = (destination => '/topic/pl.#', id => 'perl', persistent => 'true');    # as for an old RabbitMQ
my $conn = Net::Stomp->new({ hostname => '127.0.0.1', port => $port });
$conn->connect({})->command eq 'CONNECTED' or die;
$conn->subscribe({ %durable, ack => 'client' });
if ($phase eq 'first') {
    $conn->subscribe({ destination => '/topic/pl.*', ack => 'client' });
    $conn->send({ destination => '/topic/pl.live', body => 'é' });
}
for (1 .. 2) {
    my $frame = $conn->receive_frame;
    print $frame->destination, ' ', $frame->body, "\n";
    $conn->ack({ frame => $frame });
}
$conn->unsubscribe({%durable}) if $phase eq 'again';
$conn->disconnect;
