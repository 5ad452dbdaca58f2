"""Runs a command, and writes its exit code, seconds and peak RSS in KiB to a file descriptor.

For a command that a signal killed, the code is minus the signal.
A child inherits the peak of the process that forked it, so only a parent as small as this can measure one.
"""

import os
import sys
import time

if __name__ == "__main__":
    report, argv = int(sys.argv[1]), sys.argv[2:]
    os.set_inheritable(report, False)
    start = time.monotonic()
    _, status, usage = os.wait4(os.posix_spawnp(argv[0], argv, os.environ), 0)
    code = os.WEXITSTATUS(status) if os.WIFEXITED(status) else -os.WTERMSIG(status)
    os.write(report, f"{code} {time.monotonic() - start} {usage.ru_maxrss}".encode())
