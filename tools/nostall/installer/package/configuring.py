# SPDX-License-Identifier: GPL-2.0-only
"""The new kernel's options, and how they differ from the distribution's."""

from __future__ import annotations

import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from nostall import resources
from nostall.errors import NostallError
from nostall.kernel.kconfig import Options, parse_options

ONE_TIME_KEY = "certs/signing_key.pem"
OWNERS_CERTIFICATE = "certs/nostall-owner.pem"
# Each names a file that distributions leave out of their source.
_FILES = (
    "SYSTEM_TRUSTED_KEYS",
    "SYSTEM_REVOCATION_KEYS",
    "SYSTEM_BLACKLIST_HASH_LIST",
    "EFI_SBAT_FILE",
)
# Kconfig finds these out from the build's tools.
_OF_THE_TOOLS = re.compile(
    r"CONFIG_((CC|GCC|CLANG|AS|LD|LLD|PAHOLE|RUSTC|BINDGEN|TOOLS)_(?!PLUGIN_|OPTIMIZE)"
    r"|RUST_IS_AVAILABLE|GCC_PLUGINS)"
)
_OTHER = "other"


class Change(NamedTuple):
    reason: str
    name: str
    old: str
    new: str

    @property
    def is_loss(self) -> bool:
        return self.reason == _OTHER and self.old in ("y", "m") and self.new == "n"


def edits(options: Options, tree: Path, release: str, owners_key: bool) -> dict[str, Options]:
    """By their reason. What is built in stays built in."""
    fragment = parse_options((resources.shipped() / "Kconfig.fragment").read_bytes().decode())
    keys = {}
    for name in (f"CONFIG_{each}" for each in _FILES):
        file = options.get(name, "").strip('"')
        if (tree / _kept(file)).is_file():
            keys[name] = f'"{_kept(file)}"'
        elif file and not (tree / file).is_file():
            keys[name] = '""'
    if options.get("CONFIG_MODULE_SIG") == "y":
        keys["CONFIG_MODULE_SIG_ALL"] = "y"
        keys["CONFIG_MODULE_SIG_KEY"] = f'"{OWNERS_CERTIFICATE if owners_key else ONE_TIME_KEY}"'
    return {
        "fragment": {name: new for name, new in fragment.items() if options.get(name) != "y"},
        "name": {"CONFIG_BUILD_SALT": f'"{release}"'},
        "keys": keys,
    }


def _kept(file: str) -> str:
    return f"certs/{file.replace('/', '-')}"


def rescue_certificates(options: Options, tree: Path) -> None:
    """bindeb-pkg deletes debian/, where Ubuntu keeps them."""
    for file in (options.get(f"CONFIG_{name}", "").strip('"') for name in _FILES):
        if file.startswith("debian/") and (tree / file).is_file():
            (tree / _kept(file)).write_bytes((tree / file).read_bytes())


def changes(old: Options, new: Options, reasons: dict[str, Options]) -> list[Change]:
    def reason(name: str) -> str:
        ours = (each for each, options in reasons.items() if name in options)
        return next(ours, "tools" if _OF_THE_TOOLS.match(name) else _OTHER)

    def value(options: Options, name: str) -> str:
        return "n" if options.get(name, '""') == '""' else options[name]

    found = (
        Change(reason(name), name, value(old, name), value(new, name)) for name in {*old, *new}
    )
    return sorted(change for change in found if change.old != change.new)


def show(found: Sequence[Change]) -> str:
    rows = (f"  {each.reason:9}{each.name}: {each.old} -> {each.new}" for each in found)
    return "\n".join(["The configuration differs from the distribution's in:", *rows])


def check(found: Sequence[Change], *, debians: bool) -> None:
    """A user's own tree and configuration need not match, so there only BTF must stay."""
    lost = [each.name for each in found if each.is_loss]
    if fatal := [name for name in lost if debians or name == "CONFIG_DEBUG_INFO_BTF"]:
        raise NostallError(
            f"the kernel would lose {', '.join(fatal)}, which this source or these tools cannot "
            "give. Build on the distribution's own release, or give --source and a --config with "
            "that turned off."
        )
