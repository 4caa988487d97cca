# SPDX-License-Identifier: GPL-2.0-only
"""Writing results as HTML or CSV."""

import importlib
from collections.abc import Sequence
from pathlib import Path

from nostall.errors import NostallError
from nostall.files import write_atomically
from nostall_bench.report import spreadsheet
from nostall_bench.report.views import View


def _html(shown: Sequence[View]) -> str:
    try:
        for library in ("jinja2", "matplotlib"):
            importlib.import_module(library)
    except ModuleNotFoundError as error:
        raise NostallError(
            f"the HTML report needs {error.name}: run `make setup` in the clone, or on Debian "
            "install python3-jinja2 and python3-matplotlib"
        ) from None
    from nostall_bench.report import page

    return page.render(shown)


def _check(target: Path, taken: Sequence[Path]) -> None:
    if target.resolve() in (path.resolve() for path in taken) or target.suffix == ".json":
        raise NostallError(f"writing {target} could replace a result or report: name another file")
    if target.exists() and not target.is_file():
        raise NostallError(f"{target} is not an ordinary file: name one")


def write(shown: Sequence[View], html: Path | None, csv: Path | None = None) -> None:
    """Nothing is written unless all can be made."""
    made: dict[Path, str] = {}
    for target, render in ((html, _html), (csv, spreadsheet.render)):
        if target:
            _check(target, [*made, *(view.path for view in shown)])
            made[target] = render(shown)
    for target, text in made.items():
        write_atomically(target, text.encode(errors="backslashreplace"))
