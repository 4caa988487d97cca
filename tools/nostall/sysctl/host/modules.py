# SPDX-License-Identifier: GPL-2.0-only
"""Which modules a kernel has, and which of them are there when the loader runs at boot."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable
from typing import NamedTuple

from nostall.sysctl.files.root import Root
from nostall.sysctl.keys import catalogue

_NAME = re.compile(r"/(\w+)\.ko")
# Drivers are most of modules.dep, and few have keys or algorithms.
_NO_DRIVER = re.compile(r"\n(?!kernel/(?:drivers|sound)/)(?:[^:\n]*/)?(\w+)\.ko")
_DOES_NOTHING = re.compile(r"(/usr)?(/bin/)?(true|false)")


class Modules(NamedTuple):
    available: frozenset[str] | None = None  # None without the kernel's lists
    at_boot: frozenset[str] = frozenset()
    reloaded: frozenset[str] = frozenset()  # keys that are set whenever their module does load


def plain(name: str) -> str:
    return name.replace("-", "_")


def read(
    root: Root, release: str | None, command_line: str = "", with_keys: Iterable[str] = ()
) -> Modules:
    """Of the drivers, only those in `with_keys` are looked for."""
    folder = f"/lib/modules/{release}"
    if not root.has(f"{folder}/modules.dep"):
        folder = f"/usr{folder}"
    lists = plain(root.text(f"{folder}/modules.dep"))
    built_in = _names(root.text(f"{folder}/modules.builtin"))
    at_boot = _asked_for(root, command_line)
    if at_boot:
        at_boot = _loaded(at_boot, root, folder, lists, built_in)
    if not release or not root.has(f"{folder}/modules.dep"):
        return Modules(None, frozenset(at_boot | catalogue.modules_brought_by(at_boot)))
    available = built_in.union(_NO_DRIVER.findall(f"\n{lists}"))
    available.update(name for name in with_keys if f"/{name}.ko" in lists)
    return Modules(frozenset(available), frozenset(at_boot | built_in))


def directives(root: Root, command: str) -> list[tuple[str, str]]:
    """The module and the rest of each such line in modprobe.d."""
    return _directives(root.configuration("modprobe.d", ".conf"), command)


def _directives(text: str, command: str) -> list[tuple[str, str]]:
    found = re.findall(rf"(?m)^[ \t]*{command}[ \t]+([\w-]+)(?:[ \t]+(.*))?$", text)
    return [(plain(name), rest.strip()) for name, rest in found]


def _names(text: str) -> set[str]:
    return set(_NAME.findall(plain(text)))


def _asked_for(root: Root, command_line: str) -> set[str]:
    files = root.text("/etc/modules"), root.text("/etc/initramfs-tools/modules")
    lists = "\n".join((*files, root.configuration("modules-load.d", ".conf")))
    asked = re.findall(r"(?m)^[ \t]*([\w-]+)", lists)
    for names in re.findall(r"(?<!\S)(?:rd\.)?modules[-_]load=(\S+)", command_line):
        asked += names.split(",")
    # The root's file system is there before all else.
    asked += re.findall(r"(?m)^[ \t]*[^#\s]+[ \t]+/[ \t]+(\w+)", root.text("/etc/fstab"))
    return set(map(plain, asked))


def _loaded(
    asked: Iterable[str],
    root: Root,
    folder: str,
    lists: str,
    built_in: Collection[str],
) -> set[str]:
    """What systemd-modules-load makes of these names. Unlike modprobe, it honours a blacklist."""

    def needs(module: str) -> set[str] | None:
        found = re.search(rf"/{re.escape(module)}\.ko[.\w]*:(.*)", lists)
        return _names(found[1]) if found else None

    local = root.configuration("modprobe.d", ".conf")
    aliases = _directives(local, "alias")
    if others := {name for name in asked if name not in built_in and needs(name) is None}:
        shipped = _directives(root.text(f"{folder}/modules.alias"), "alias")
        aliases += [(alias, module) for alias, module in shipped if alias in others]
    soft = _directives(f"{local}\n{root.text(f'{folder}/modules.softdep')}", "softdep")
    denied = {name for name, _ in _directives(local, "blacklist")}
    stubbed = {name for name, run in _directives(local, "install") if _DOES_NOTHING.fullmatch(run)}

    def meant(name: str) -> list[str]:
        return [plain(module) for alias, module in aliases if alias == name] or [name]

    loaded: set[str] = set()
    waiting = [module for name in asked for module in meant(name) if module not in denied]
    while waiting:
        if (module := waiting.pop()) not in loaded and module not in stubbed:
            loaded.add(module)
            wanted = " ".join(rest for name, rest in soft if name == module)
            waiting += needs(module) or ()
            waiting += [m for name in wanted.split() if ":" not in name for m in meant(plain(name))]
    return loaded
