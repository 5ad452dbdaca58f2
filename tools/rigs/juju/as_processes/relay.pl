#!/usr/bin/perl
# This script acts as every hook tool, juju-exec and juju. It sends its arguments to the stand-in and prints the answer.
# It is in Perl because every Debian and Ubuntu has it and it starts in a fifth of Python's time.
my ($name) = $0 =~ m{([^/]+)$};
my $input = '';
for my $i (grep { $ARGV[$_] eq '--file' } 0 .. $#ARGV - 1) {
    my $file = \*STDIN;
    $ARGV[$i + 1] eq '-' or open($file, '<', $ARGV[$i + 1]) or die "ERROR $ARGV[$i + 1]: $!\n";
    $input = join '', <$file>;
}
my $cwd = readlink '/proc/self/cwd';

# Connect by a relative path, because the full path may be too long for a socket address.
chdir '@DIRECTORY@' or die "ERROR no agent: $!\n";
socket(my $agent, 1, 1, 0) or die "ERROR $!\n";    # AF_UNIX, SOCK_STREAM
my $tries = 0;
until (connect $agent, pack('S Z*', 1, 'agent.socket')) {
    # At boot, a job may be up before the agent is.
    die "ERROR cannot reach the agent: $!\n" if ++$tries > 100;
    select undef, undef, undef, 0.1;
}
select $agent;
$| = 1;
print join("\0", $ENV{JUJU_CONTEXT_ID} // '', $cwd, $input, $name, @ARGV);
shutdown $agent, 1;
my ($code, $out, $err) = split /\0/, join('', <$agent>), 3;
defined $err or die "ERROR the agent went away\n";
print STDOUT $out;
print STDERR $err;
exit $code;
