# As receive.c, with Perl's built-in msgrcv.
use strict;
binmode STDOUT;
$| = 1;
my $queue = msgget(hex $ARGV[0], 01666) // die "msgget: $!";
my $type = 0;
until ($type == $ARGV[1]) {
	msgrcv($queue, my $message, 8192, 0, 0) or die "msgrcv: $!";
	($type, my $text) = unpack "l! a*", $message;
	print pack("l! l! a*", $type, length $text, $text);
}
