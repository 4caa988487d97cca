# SPDX-License-Identifier: GPL-2.0-only
"""udev rules and modprobe commands that load the files again when a module arrives."""

from __future__ import annotations

import contextlib
import fnmatch
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from nostall.sysctl.files.root import Root
from nostall.sysctl.files.sources import SYSCTL_CONF
from nostall.sysctl.host import modules
from nostall.sysctl.keys import names

_LOADER = re.compile(r"(?<![\w.-])(systemd-)?sysctl(?:\.service)?(?![\w./-])([^;&|]*)")
_CONDITION = re.compile(r'(ACTION|SUBSYSTEM|KERNEL)\s*(==|!=)\s*"([^"]*)"')
_RUN = re.compile(r'RUN(?:\{program\})?\s*[+:]?=\s*"([^"]*)"')


class Reload(NamedTuple):
    conditions: Sequence[tuple[str, str, str]]  # as a udev rule has them
    prefixes: Sequence[str] = ()  # here and below, none means any
    pattern: str = ""
    files: Sequence[str] = ()

    def sets(self, module: str, path: str, file: str) -> bool:
        event = {"ACTION": "add", "SUBSYSTEM": "module", "KERNEL": module}
        for field, operator, choices in self.conditions:
            matches = any(fnmatch.fnmatchcase(event[field], each) for each in choices.split("|"))
            if matches != (operator == "=="):
                return False
        if self.prefixes and not any(f"{path}/".startswith(f"{p}/") for p in self.prefixes):
            return False
        with contextlib.suppress(re.error):
            chosen = re.search(self.pattern, names.dotted(path))
            return bool(chosen) and (not self.files or file in self.files)
        return False


def reloaded(root: Root, wanted: Iterable[tuple[str, str, str]]) -> frozenset[str]:
    """Of these (module, key, file with its line), the keys that some hook sets."""
    hooks = list(_read(root))
    return frozenset(
        path
        for module, path, file in wanted
        if any(hook.sets(module, path, _real(root, file)) for hook in hooks)
    )


def _real(root: Root, file: str) -> str:
    with contextlib.suppress(OSError):
        return root.resolve(file)
    return file


def _read(root: Root) -> Iterator[Reload]:
    for rule in root.configuration("udev/rules.d", ".rules").splitlines():
        if "sysctl" in rule and not rule.lstrip().startswith("#"):
            conditions = _CONDITION.findall(rule)
            # Any other rule is for devices, and need not run after the module has loaded.
            if any(field == "SUBSYSTEM" and test == "==" for field, test, _ in conditions):
                for command in _RUN.findall(rule):
                    yield from _reloads(root, conditions, command)
    for module, command in modules.directives(root, "install"):
        yield from _reloads(root, [("KERNEL", "==", module)], command)


def _reloads(
    root: Root, conditions: Sequence[tuple[str, str, str]], command: str
) -> Iterator[Reload]:
    for systemd, arguments in _LOADER.findall(re.sub("['\"]", "", command)):
        option = r"\s(?:--prefix|--pattern|-r)[= ]\s*(\S+)"
        chosen, rest = re.findall(option, arguments), re.sub(option, "", arguments)
        files = [_real(root, file) for file in re.findall(r"(?:\s|=|-p)(/\S+)", rest)]
        if systemd:
            prefixes = [names.to_path(prefix).removeprefix("proc/sys/") for prefix in chosen]
            yield Reload(conditions, prefixes, files=files)
        elif "--system" in rest:
            yield Reload(conditions, pattern="".join(chosen[-1:]))
        elif re.search(r"\s(--load|-[eq]*[pf])", rest):
            yield Reload(conditions, (), "".join(chosen[-1:]), files or [_real(root, SYSCTL_CONF)])
