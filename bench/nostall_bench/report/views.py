# SPDX-License-Identifier: GPL-2.0-only
"""All that can be said of a saved result, before it is printed or drawn."""

import contextlib
import itertools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from rich.console import RenderableType
from rich.errors import NotRenderableError

from nostall.errors import NostallError
from nostall_bench import result, sendbuf
from nostall_bench.connect import summary as connect
from nostall_bench.crypt import figures as crypt_figures
from nostall_bench.crypt import summary as crypt
from nostall_bench.crypt.settings import OURS
from nostall_bench.priority import summary as priority
from nostall_bench.report import comparison
from nostall_bench.report.comparison import Comparison, Series
from nostall_bench.result import Result
from nostall_bench.tcp import calibration, real_path
from nostall_bench.tcp import figures as tcp_figures
from nostall_bench.tcp import summary as tcp
from nostall_bench.tcp.settings import PROFILE_COLUMNS


@dataclass(frozen=True)
class Kind:
    title: str
    verdict: Callable[[Result], list[str]]
    series: Callable[[Result], list[Series]] = lambda _: []
    # Each is a baseline, and the variant to hold against it.
    pairs: Sequence[tuple[str, str]] = ()
    tables: Callable[[Result], list[RenderableType]] = lambda _: []


KINDS = {
    "tcp": Kind(
        "TCP",
        tcp.verdict,
        tcp_figures.series,
        [("off", "ours"), ("skip", "ours"), PROFILE_COLUMNS],
        tcp.render,
    ),
    "tcp-calibration": Kind("TCP calibration", calibration.verdict, tables=calibration.render),
    "tcp-path": Kind(
        "TCP on a real path", real_path.verdict, real_path.series, (), real_path.render
    ),
    "crypt": Kind(
        "dm-crypt with AES-256-XTS",
        crypt.verdict,
        crypt_figures.series,
        [(rival, ours) for ours in OURS for rival in ("default", "no-workqueue")],
        crypt.render,
    ),
    "sendbuf": Kind(
        "The sender's memory", sendbuf.verdict, sendbuf.series, [("unlimited", "notsent-lowat")]
    ),
    "priority": Kind(
        "HTTP/2 priority", priority.verdict, priority.series, [("default", "http2-priority")]
    ),
    "connect": Kind(
        "connect() as the ports fill",
        connect.verdict,
        connect.series,
        [("default", "wider-range"), ("default", "socket-option")],
        connect.render,
    ),
}
# Figures from results that differ in these say little about the change that was tested.
MACHINE_FACTS = ("host", "cpu", "cpus", "memory_bytes", "kernel", "flavour", "clock", "accelerator")


@dataclass(frozen=True)
class View:
    path: Path
    result: Result
    title: str
    verdict: list[str]
    series: list[Series]
    comparisons: list[Comparison]
    tables: list[RenderableType]


@contextlib.contextmanager
def blaming(*paths: Path) -> Iterator[None]:
    """Whatever goes wrong with a file's figures means that it is not as we wrote it."""
    try:
        yield
    except (
        ArithmeticError,
        AttributeError,
        LookupError,
        NotRenderableError,
        TypeError,
        ValueError,
    ) as error:
        raise NostallError(
            f"{' or '.join(map(str, paths))} is damaged or from another harness ({error!r}): "
            "give a file as `nostall bench` wrote it"
        ) from None


def load(path: Path) -> View:
    saved = result.load(path)
    with blaming(path):
        kind = KINDS[saved["harness"]]
        series = kind.series(saved)
        not_run = [f"Not run: {name}: {reason}" for name, reason in saved["skipped"].items()]
        return View(
            path,
            saved,
            kind.title,
            kind.verdict(saved) + not_run,
            series,
            comparison.within(saved, series, kind.pairs),
            kind.tables(saved),
        )


def mismatches(views: Sequence[View]) -> list[str]:
    """Among results of one harness, whose figures a reader would compare."""
    warnings = []
    for title, fact in itertools.product(dict.fromkeys(v.title for v in views), MACHINE_FACTS):
        values = [view.result["environment"].get(fact) for view in views if view.title == title]
        # What a kernel reserves varies a little between boots.
        rough = {round(v / 2**28) if fact == "memory_bytes" and v else v for v in values}
        if len(rough) > 1:
            shown = " and ".join(dict.fromkeys(map(str, values)))
            warnings.append(f"Warning: the results differ in {fact}: {shown}.")
    return list(dict.fromkeys(warnings))
