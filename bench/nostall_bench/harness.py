# SPDX-License-Identifier: GPL-2.0-only
"""What a harness is, and the list of them. docs/maintainers/architecture.md says how to add one."""

import functools
import importlib
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, ClassVar, Generic, NamedTuple, Self, TypeVar

import click
from rich.console import RenderableType

from nostall_bench import schema
from nostall_bench.records import AnyResult, Batches, Result, Run
from nostall_bench.series import Series
from nostall_bench.words import Term, Words

if TYPE_CHECKING:
    from matplotlib.figure import Figure

# Each has a definition.py, whose HARNESSES are the harness and any variations on it.
FOLDERS = (
    "cipher",
    "connect",
    "crypt",
    "priority",
    "sendbuf",
    "tcp",
    "trial",
)


@dataclass(frozen=True)
class Settings:
    """Every parameter of a run. The fields are saved in the result, and reach a guest as JSON."""

    harness: ClassVar[str]
    lab_clock: ClassVar[str] = "instructions"
    # The fields that say how much was run, not what. `compare` warns when another differs.
    amounts: ClassVar[Collection[str]] = ()

    @classmethod
    def of(cls, result: AnyResult) -> Self:
        settings: Self = schema.read(cls, result["settings"], "settings")
        return settings

    @property
    def footprint(self) -> str:
        """What a run does to the machine. It completes "Until it ends, this ..."."""
        return "loads the CPUs"

    @property
    def in_user_mode_linux(self) -> bool:
        """If so, it runs in a guest of that kind, and neither here nor in QEMU."""
        return False

    @property
    def load_seconds(self) -> int:
        """About how long a run takes. A guest's deadline follows from it."""
        return 60

    def planned_runs(self, cpus: int, skipped: Collection[str]) -> int:
        return 1


Chosen = TypeVar("Chosen", bound=Settings)


class Plot(NamedTuple):
    caption: str
    figure: "Figure"


@dataclass(frozen=True)
class Summary(Generic[Run]):
    """All that is said of a result. A run can be interrupted, so any run may be missing."""

    title: str
    # Its first sentence opens the report, and must stand alone.
    verdict: Callable[[Result[Run]], list[str]]
    # These make the table of medians, the CSV and `compare`.
    series: Callable[[Result[Run]], list[Series]] = lambda _: []
    # Each is a baseline, and the variant to hold against it.
    pairs: Sequence[tuple[str, str]] = ()
    tables: Callable[[Result[Run]], list[RenderableType]] = lambda _: []
    plots: Callable[[Result[Run]], Iterable[Plot]] = lambda _: []
    words: Words = field(default_factory=Words)
    # What each row of `series` is, where its name does not say.
    cases: Callable[[Result[Run]], Mapping[str, str]] = lambda _: {}
    case_terms: Callable[[Result[Run]], list[Term]] = lambda _: []


class CannotContinueError(Exception):
    """Says why an earlier result does not fit the settings that are asked for now."""


@dataclass(frozen=True)
class Harness(Generic[Chosen, Run]):
    settings: type[Chosen]
    # The type of a run, against which each is checked when it is measured, and when it is loaded.
    run: object
    # None for results that another command makes.
    scenario: Callable[[Chosen], Batches[Run]] | None
    summary: Summary[Run]
    # Its own options, with a callback that returns the settings. `nostall bench` adds the rest.
    command: click.Command | None = None
    # For what must hold between runs. It raises WrongFieldError.
    check: Callable[[Result[Run]], None] = lambda _: None
    # If not, it needs no root, asks nothing, takes no lock and has no --vm.
    changes_machine: bool = True
    # Given an --out that exists: what is left to run, and all that the file will then stand for.
    # Without this, the file is replaced.
    resume: Callable[[Chosen, Result[Run]], tuple[Chosen, Chosen]] | None = None
    # At most so many independent shares of the work, for guests side by side.
    split: Callable[[Chosen, int], Sequence[Chosen]] | None = None


@functools.cache
def every() -> Mapping[str, Harness[Any, Any]]:
    """By the name in their results."""
    modules = (importlib.import_module(f"nostall_bench.{name}.definition") for name in FOLDERS)
    return {each.settings.harness: each for module in modules for each in module.HARNESSES}


def of(settings: Chosen) -> Harness[Chosen, Any]:
    return every()[settings.harness]
