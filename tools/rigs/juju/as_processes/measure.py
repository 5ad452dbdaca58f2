"""Runs a command, and writes its exit code, seconds and peak RSS in KiB to a file descriptor.

If a signal killed the command, the code is minus the signal's number.

A child inherits the peak RSS of the process that forked it, so the parent must be as small as this script.
"""

import os
import signal
import sys
import time


def wait(pid):
    """Wait until the command has ended, and send it SIGCONT whenever it is stopped.

    A machine that shuts down stops all its processes for a moment. `nsenter` then stops itself too, outside the
    machine, where nothing would wake it. The machine cannot halt until `nsenter` has reaped the hook.
    """
    while True:
        _, status, usage = os.wait4(pid, os.WUNTRACED)
        if not os.WIFSTOPPED(status):
            return status, usage
        os.kill(pid, signal.SIGCONT)


if __name__ == "__main__":
    report, argv = int(sys.argv[1]), sys.argv[2:]
    os.set_inheritable(report, False)
    start = time.monotonic()
    status, usage = wait(os.posix_spawnp(argv[0], argv, os.environ))
    code = os.WEXITSTATUS(status) if os.WIFEXITED(status) else -os.WTERMSIG(status)
    os.write(report, f"{code} {time.monotonic() - start} {usage.ru_maxrss}".encode())
