# SPDX-License-Identifier: GPL-2.0-only
"""Run in a guest, which it leaves unfit for anything else: print all that its keys show, as JSON.

Its argument is a JSON object with the bounds to expect of some keys. It imports little, since
each import is slow there.
"""

import contextlib
import ctypes
import json
import os
import sys
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

PROC_SYS = "/proc/sys/"
NEW_UTS, NEW_IPC, NEW_USER, NEW_PID, NEW_NET = (1 << bit for bit in range(26, 31))
SYS_INIT_MODULE = 175
LIMIT = 2**64
# A change to these would fail the guest, or take minutes to emulate.
LEFT_ALONE = ("tainted", "ftrace_enabled", "stack_tracer_enabled", "bpf_jit_enable", "_debug")
libc = ctypes.CDLL(None, use_errno=True)


def every_key(folder: str = "") -> Iterator[str]:
    for entry in os.scandir(PROC_SYS + folder):
        # Some modules make interfaces, whose keys are those of lo.
        if folder.endswith(("/conf/", "/neigh/")) and entry.name not in ("all", "default", "lo"):
            continue
        if entry.is_dir():
            yield from every_key(f"{folder}{entry.name}/")
        else:
            yield folder + entry.name


def read(path: str) -> str | None:
    try:
        with open(PROC_SYS + path, "rb", buffering=0) as file:  # noqa: PTH123
            return " ".join(file.read(4096).decode(errors="replace").split())
    except OSError:
        return None


def write(path: str, text: str) -> bool:
    try:
        with open(PROC_SYS + path, "wb", buffering=0) as file:  # noqa: PTH123
            file.write(f"{text}\n".encode())
    except OSError:
        return False
    return True


def mode(path: str) -> int:
    try:
        return os.stat(PROC_SYS + path).st_mode  # noqa: PTH116
    except OSError:
        return 0


def load_modules() -> tuple[dict[str, str], list[str]]:
    """Each key with the module that brought it, and the modules that this machine cannot load."""
    owners = dict.fromkeys(every_key(), "")
    with_keys, failed = json.loads(Path("modules.json").read_text()), []
    for file in sorted(Path("/lib/modules").iterdir()):
        name, code = file.stem.partition("-")[2], file.read_bytes()
        if libc.syscall(SYS_INIT_MODULE, code, ctypes.c_ulong(len(code)), b""):
            failed += [name] if name in with_keys else []
        elif name in with_keys:
            owners = dict.fromkeys(every_key(), name) | owners
    return owners, failed


def accepted_range(path: str, before: str, low: int, high: int) -> list[int] | None:
    """The least and the greatest number that the key takes. The two given only save a search."""

    def takes(number: int) -> bool:
        taken = write(path, " ".join([str(number)] * len(before.split())))
        write(path, before)
        return taken

    def edge(good: int, guess: int, step: int) -> int:
        if takes(guess) and not takes(guess + step):
            return guess
        bad = step * LIMIT
        while abs(bad - good) > 1:
            middle = (good + bad) // 2
            good, bad = (middle, bad) if takes(middle) else (good, middle)
        return good

    start = next(filter(takes, (int(before.split()[0]), low)), None)
    return None if start is None else [edge(start, low, -1), edge(start, high, 1)]


def nudge(paths: Iterable[str]) -> dict[str, str | None]:
    """Give each key another value if it takes one, and return what all then read."""
    paths = list(paths)
    for path in paths:
        first, *rest = (read(path) or "").split() or [""]
        if first.lstrip("-").isdigit():
            for step in (1, -1):
                if write(path, " ".join([str(int(first) + step), *rest])):
                    break
        elif path.startswith("kernel/"):
            write(path, f"{first}x")
    return {path: read(path) for path in paths}


def in_new(namespaces: int, look: Callable[[], object]) -> Any:
    reader, writer = os.pipe()
    if not os.fork():
        with contextlib.suppress(Exception), os.fdopen(writer, "w") as answer:
            # A process enters a new PID namespace only by being born in it.
            if libc.unshare(namespaces) == 0 and not os.fork():
                json.dump(look(), answer)
        os._exit(0)
    os.close(writer)
    with os.fdopen(reader) as answer:
        return json.load(answer)


def scopes(defaults: dict[str, str | None], namespaces: int) -> dict[str, str]:
    """For the keys that new namespaces have for themselves, "reset" or "copied"."""
    outside = nudge(defaults)

    def look() -> object:
        inherited = {path: read(path) for path in defaults if mode(path) & 0o200}
        return inherited, nudge(inherited)

    inherited, inside = in_new(namespaces, look)
    return {
        path: "copied" if value == outside[path] != defaults[path] else "reset"
        for path, value in inherited.items()
        # A network namespace does not let one write the keys that it shares.
        if read(path) == outside[path] and (inside[path] != value or path.startswith("net/"))
    }


def main() -> None:
    owners, failed = load_modules()
    modes = {path: mode(path) for path in owners}
    defaults = {path: read(path) for path in owners if modes[path] & 0o600 == 0o600}
    ranges = {
        path: accepted_range(path, value, low, high)
        for path, (low, high) in json.loads(sys.argv[1]).items()
        if (value := defaults.get(path))
    }
    free = {path: value for path, value in defaults.items() if not path.endswith(LEFT_ALONE)}
    users = {path: free.pop(path) for path in list(free) if path.startswith("user/")}
    own = scopes(users, NEW_USER) | scopes(free, NEW_UTS | NEW_IPC | NEW_PID | NEW_NET)
    keys = {
        path: {
            "module": module,
            "access": {0o400: "read-only", 0o200: "action"}.get(modes[path] & 0o600),
            "default": defaults.get(path),
            "namespace": own.get(path),
            "range": ranges.get(path),
        }
        for path, module in owners.items()
    }
    json.dump({"keys": keys, "failed": failed}, sys.stdout)


if __name__ == "__main__":
    main()
