# SPDX-License-Identifier: GPL-2.0-only
"""Images of hosts in a scratch folder, and the command line."""

import contextlib
import io
import json
import subprocess
import sys

from nostall.cli.sysctl.group import sysctl
from nostall.errors import NostallError
from nostall.sysctl.audit import auditing
from nostall.sysctl.files.root import Root
from nostall.sysctl.host.facts import Target

ETC = "etc/sysctl.d"
VENDOR = "usr/lib/sysctl.d"


def plant(folder, files):
    """A text that begins with `-> ` is a link's target."""
    for name, content in files.items():
        (file := folder / name).parent.mkdir(parents=True, exist_ok=True)
        if isinstance(content, bytes):
            file.write_bytes(content)
        elif content.startswith("-> "):
            file.symlink_to(content[3:])
        else:
            file.write_text(content)
    return folder


def audited(folder, files, kernel="6.12", ram=64 << 30):
    return auditing.audit(Target(Root(plant(folder, files)), kernel, ram))


def problems(report):
    return [finding.code for finding in report.findings if finding.severity != "note"]


def notes(report):
    return [finding.code for finding in report.findings if finding.severity == "note"]


def nostall(*arguments):
    command = [sys.executable, "-m", "nostall", "sysctl", *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True, stdin=subprocess.DEVNULL)
    assert "Traceback" not in done.stderr
    return done


def as_json(*arguments):
    return json.loads(nostall(*arguments, "--json").stdout)


def in_process(*arguments):
    """As `nostall`, for a test that runs many commands."""
    out, err, status = io.StringIO(), io.StringIO(), 0
    with contextlib.redirect_stdout(out), contextlib.redirect_stderr(err):
        try:
            sysctl.main([str(word) for word in arguments])
        except SystemExit as ended:
            status = ended.code
        except NostallError as error:
            status = error.exit_status
            err.write(str(error))
    return subprocess.CompletedProcess(arguments, status, out.getvalue(), err.getvalue())
