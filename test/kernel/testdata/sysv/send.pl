# As send.c, with Perl's built-in msgsnd.
use strict;
binmode STDIN;
my $queue = msgget(hex $ARGV[0], 01666) // die "msgget: $!";
while (read(STDIN, my $header, 16)) {
	my ($type, $length) = unpack "l! l!", $header;
	read(STDIN, my $text, $length);
	msgsnd($queue, pack("l! a*", $type, $text), 0) or die "msgsnd: $!";
}
