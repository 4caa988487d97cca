# SPDX-License-Identifier: GPL-2.0-only
"""Kernel flavours and their configuration."""

from dataclasses import dataclass
from pathlib import Path

from nostall.errors import NostallError
from nostall.files import data_dir
from nostall.kernel.kconfig import Options, parse_options


@dataclass(frozen=True)
class Flavour:
    name: str
    patched: bool
    fragments: tuple[str, ...]

    def options(self, series: str) -> Options:
        """What the flavour turns on; all else is off. Later fragments win."""
        own = Path(__file__).parent / "configs"
        files = [data_dir() / "Kconfig.fragment"]
        for name in self.fragments:
            files += [own / f"{name}.config", *own.glob(f"{name}-{series}.config")]
        return parse_options("\n".join(file.read_text() for file in files))


# Not built, so it has no configuration here.
DEBIAN = "debian"
FLAVOURS = {
    flavour.name: flavour
    for flavour in (
        Flavour("lab", patched=True, fragments=("lab",)),
        Flavour("debug", patched=True, fragments=("lab", "debug")),
        Flavour("stock", patched=False, fragments=("lab",)),
    )
}


def check_options(wanted: Options, actual: Options) -> None:
    """Kconfig drops an option without a word when its dependencies are unmet."""
    lost = [
        f"{name}={value} (got {actual.get(name, 'n')})"
        for name, value in wanted.items()
        if actual.get(name, "n") != value
    ]
    if lost:
        raise NostallError(
            f"the kernel's configuration lost {', '.join(lost)}. Check each option's "
            "dependencies in the kernel's Kconfig; some need a program, as BTF needs pahole."
        )
