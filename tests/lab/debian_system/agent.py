# SPDX-License-Identifier: GPL-2.0-only
"""Runs in the booted system: a script comes in as a line of JSON, and its outcome goes back."""

import json
import subprocess
from pathlib import Path

with Path("/dev/virtio-ports/agent").open("r+b", buffering=0) as port:
    for line in port:
        done = subprocess.run(
            ["sh", "-ec", json.loads(line)],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )
        answer = f"{json.dumps([done.returncode, done.stdout])}\n".encode()
        while answer:
            answer = answer[port.write(answer) :]
