# SPDX-License-Identifier: GPL-2.0-only
"""Daemons that write keys after the loaders have run: TuneD and bpftune."""

import re
from collections.abc import Mapping
from typing import NamedTuple

from nostall.sysctl import names
from nostall.sysctl.root import NULL_DEVICE, Root

_PROFILE_FOLDERS = (
    "/etc/tuned/profiles",
    "/etc/tuned",
    "/usr/lib/tuned/profiles",
    "/usr/lib/tuned",
)
_MAX_PROFILES = 64


class TunedValue(NamedTuple):
    value: str
    profile: str


class Tuners(NamedTuple):
    tuned: Mapping[str, TunedValue] = {}
    # TuneD then loads the files in /etc and /run once more, after its profile.
    tuned_reapplies: bool = True
    bpftune: bool = False


def read(root: Root) -> Tuners:
    bpftune = _starts(root, "bpftune") or root.has("/run/bpftune")
    active = root.text("/etc/tuned/active_profile").split()
    installed = any(root.has(f"{lib}/systemd/system/tuned.service") for lib in ("/usr/lib", "/lib"))
    runs = _starts(root, "tuned") or root.has("/run/tuned/tuned.pid")
    if not active or (installed and not runs):
        return Tuners(bpftune=bpftune)

    settings: dict[str, TunedValue] = {}
    seen: set[str] = set()
    for name in active + root.text("/etc/tuned/post_loaded_profile").split():
        _load_profile(root, name, settings, seen)
    main = root.text("/etc/tuned/tuned-main.conf")
    off = re.search(r"(?im)^reapply_sysctl\s*=\s*(0|n|no|f|false)\b", main)
    return Tuners(settings, not off, bpftune)


def _starts(root: Root, daemon: str) -> bool:
    units = "/etc/systemd/system"
    try:
        masked = root.resolve(f"{units}/{daemon}.service") == NULL_DEVICE
    except OSError:
        return False
    return not masked and root.has(f"{units}/multi-user.target.wants/{daemon}.service")


def _load_profile(root: Root, name: str, settings: dict[str, TunedValue], seen: set[str]) -> None:
    import configparser

    # A profile in /etc can include the vendor's profile of the same name.
    files = (f"{folder}/{name.removeprefix('-')}/tuned.conf" for folder in _PROFILE_FOLDERS)
    file = next((file for file in files if file not in seen and root.has(file)), None)
    if not file or len(seen) >= _MAX_PROFILES:
        return
    seen.add(file)
    profile = configparser.RawConfigParser(
        delimiters="=", inline_comment_prefixes="#", strict=False
    )
    profile.optionxform = str  # type: ignore[assignment,method-assign]
    try:
        profile.read_string(root.text(file))
    except configparser.Error:
        return  # TuneD cannot load it either
    for included in re.findall(r"[^,;\s]+", profile.get("main", "include", fallback="")):
        _load_profile(root, included, settings, seen)
    for section in profile.sections():
        options = profile[section]
        if options.get("type", section) != "sysctl":
            continue
        if options.get("replace", "").lower() in ("1", "true"):
            settings.clear()
        for key, value in options.items():
            if "." in key:
                settings[names.to_path(key)] = TunedValue(" ".join(value.strip('"').split()), name)
