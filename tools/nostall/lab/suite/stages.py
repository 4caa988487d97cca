# SPDX-License-Identifier: GPL-2.0-only
"""The stages. Each is one target of the Makefile, which says how it runs."""

import functools
import sys
from dataclasses import dataclass
from pathlib import Path

from nostall import process

# A stage depends on every file of the clone but these.
UNREAD_BY_SERIES = ("docs/", "debian/", "tests/unit/", "CHANGELOG.md")
UNREAD_IN_GUEST = (*UNREAD_BY_SERIES, "tests/lab/", "README.md")


@dataclass(frozen=True)
class Stage:
    name: str
    make: tuple[str, ...]
    series: str | None = None
    unread: tuple[str, ...] = ()
    has_tests: bool = True


@functools.cache
def _files(folder: str, marks: str) -> list[str]:
    collect = sys.executable, "-m", "pytest", "--collect-only", "-q", "-m", marks, folder
    listing = process.run(*collect, env={"PYTEST_ADDOPTS": ""})
    return sorted({line.partition("::")[0] for line in listing.splitlines() if "::" in line})


def _short(file: str) -> str:
    return Path(file).stem.removeprefix("test_")


def general() -> list[Stage]:
    return [
        Stage("linters", ("lint",), has_tests=False),
        Stage("Python 3.9", ("test-python3.9",)),
        Stage("unit", ("test-unit",)),
        *(
            Stage(f"lab: {_short(file)}", ("test-lab", f"TESTS={file}", "MARKS=not each_series"))
            for file in _files("tests/lab", "not each_series")
        ),
    ]


def of_series(series: str) -> list[Stage]:
    def stage(name: str, unread: tuple[str, ...], *make: str) -> Stage:
        return Stage(f"{series} {name}", (*make, f"SERIES={series}"), series, unread)

    return [
        stage("guest", UNREAD_IN_GUEST, "test-guest"),
        stage("debug kernel", UNREAD_IN_GUEST, "test-debug"),
        *(
            stage(f"long: {_short(file)}", UNREAD_IN_GUEST, "test-long", f"TESTS={file}")
            for file in _files("tests/kernel", "long")
        ),
        *(
            stage(
                f"lab: {_short(file)}",
                UNREAD_BY_SERIES,
                "test-lab",
                f"TESTS={file}",
                "MARKS=each_series",
            )
            for file in _files("tests/lab", "each_series")
        ),
    ]
