# SPDX-License-Identifier: GPL-2.0-only
"""Kernel flavours and their configuration."""

from dataclasses import dataclass

from nostall import resources
from nostall.errors import NostallError
from nostall.kernel.folders import shipped
from nostall.kernel.kconfig import Options, parse_options


@dataclass(frozen=True)
class Flavour:
    name: str
    patched: bool
    fragments: tuple[str, ...]

    def options(self, series: str) -> Options:
        """What the flavour turns on; all else is off. Later fragments win."""
        options = dict(required_options())
        for name in self.fragments:
            options |= {**_fragment(name), **_fragment(f"{name}-{series}")}
        return options

    def options_for_any_release(self) -> Options:
        """All that some series turns on. Kconfig ignores the names that a kernel lacks.

        A series turns off only what it has dropped, which a release beside it may still need.
        """
        options = dict(required_options())
        for name in self.fragments:
            options |= _fragment(name)
            for series in shipped():
                own = _fragment(f"{name}-{series}")
                options |= {option: value for option, value in own.items() if value != "n"}
        return options


def required_options() -> Options:
    return parse_options((resources.shipped() / "Kconfig.fragment").read_text())


def _fragment(name: str) -> Options:
    file = resources.packaged("nostall.lab", "configs") / f"{name}.config"
    return parse_options(file.read_text() if file.is_file() else "")


# Not built, so it has no configuration here.
DEBIAN = "debian"
FLAVOURS = {
    flavour.name: flavour
    for flavour in (
        Flavour("lab", patched=True, fragments=("lab", "suites")),
        Flavour("debug", patched=True, fragments=("lab", "debug")),
        Flavour("stock", patched=False, fragments=("lab", "suites")),
    )
}


def lost_options(wanted: Options, actual: Options) -> list[str]:
    """Kconfig drops an option without a word when its dependencies are unmet."""
    return [
        f"{name}={value} (got {actual.get(name, 'n')})"
        for name, value in wanted.items()
        if actual.get(name, "n") != value
    ]


def check_options(wanted: Options, actual: Options) -> None:
    if lost := lost_options(wanted, actual):
        raise NostallError(
            f"the kernel's configuration lost {', '.join(lost)}. Check each option's "
            "dependencies in the kernel's Kconfig; some need a program, as BTF needs pahole."
        )
