# SPDX-License-Identifier: GPL-2.0-only
"""The commands that the README and the task pages print, and which test runs each."""

import enum
import os
import re
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
MARK = "†"
LEGEND = f"\n{MARK} No test runs this line as printed.\n"

_BLOCK = re.compile(r"(?ms)^```sh\n(.*?)^```")
_COMMAND = re.compile(r"(?m)^for .*; do\n(?:.+\n)+?done$|^.+$")
# These write at most in the working directory, even as root.
_HARMLESS = re.compile(
    r"nostall (flows|report|compare|metrics --print|sysctl (audit|check|size|export|summary)"
    r"|sysctl waive .* --waivers \w)[^|;&]*"
)
# Their status 1 is an answer, which depends on the machine.
_MAY_FIND = re.compile(r"(sudo )?nostall (doctor|flows|trace|try|sysctl (audit|check|summary))\b")


class Runner(enum.Enum):
    HOST = "unit/packages/test_manual.py"
    TREE = "lab/patches/test_real_source.py"
    RECIPE = "lab/packages/test_debian_packaging.py"
    GUEST = "kernel/test_manual_in_guest.py"
    MAKE = "`make test` itself, which also makes dist"
    NOBODY = "marked"


class Command(NamedTuple):
    page: Path
    text: str
    runner: Runner


def _runner(text: str, block: str) -> Runner:
    code = re.sub(r" +#.*", "", text)
    if text.endswith(MARK):
        return Runner.NOBODY
    if "dpkg-source" in block:
        return Runner.RECIPE
    if code in ("make test", "make dist"):
        return Runner.MAKE
    if code.startswith("nostall kernel patch linux"):
        return Runner.TREE
    return Runner.HOST if _HARMLESS.fullmatch(code) else Runner.GUEST


COMMANDS = [
    Command(page, text, _runner(text, block))
    for page in PAGES
    for block in _BLOCK.findall(page.read_text())
    for text in _COMMAND.findall(block)
]


def pages_for(runner: Runner) -> dict[str, list[str]]:
    """That test's commands, in their order, by the name of their page."""
    pages: dict[str, list[str]] = {}
    for command in COMMANDS:
        if command.runner is runner:
            pages.setdefault(command.page.name, []).append(command.text)
    assert pages, runner
    return pages


def run(text: str, folder: Path) -> str:
    """In a shell, with this environment's nostall. The tests are root where they need to be."""
    done = subprocess.run(
        ["bash", "-e", "-o", "pipefail", "-c", f'sudo() {{ "$@"; }}\n{text}'],
        cwd=folder,
        env=os.environ | {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}:/usr/sbin"},
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
    )
    allowed = (0, 1) if _MAY_FIND.match(text) else (0,)
    said = f"$ {text}\n{done.stdout}{done.stderr}"
    assert done.returncode in allowed, said
    # A refusal has status 1 too, and goes to standard error.
    assert done.returncode == 0 or done.stdout, said
    return done.stdout
