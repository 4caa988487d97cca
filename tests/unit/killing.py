# SPDX-License-Identifier: GPL-2.0-only
"""Killing a command before each of its writes in turn."""

import contextlib
import itertools
import os
import signal
import sys

CHANGES = ("rename", "remove", "chmod", "chown", "symlink", "mkdir", "rmdir")


def finishes(command, kill_at):
    """Call `command`, which returns a status, in a child that is killed before that write."""
    if pid := os.fork():
        status = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
        assert status in (0, -signal.SIGKILL)
        return status == 0
    changes = itertools.count()

    def watch(event, details):
        writes = event == "open" and details[2] & os.O_WRONLY
        if (writes or event.removeprefix("os.") in CHANGES) and next(changes) == kill_at:
            os.kill(os.getpid(), signal.SIGKILL)

    sys.addaudithook(watch)
    with contextlib.suppress(BaseException):
        os._exit(command())
    os._exit(99)
