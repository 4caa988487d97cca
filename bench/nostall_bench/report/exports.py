# SPDX-License-Identifier: GPL-2.0-only
"""Writing results as HTML or CSV."""

import importlib
from collections.abc import Sequence
from pathlib import Path

from nostall import paths
from nostall.errors import NostallError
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
    paths.check_writable(target)
    if paths.is_stream(target):
        return
    file = target.resolve()
    if file in (path.resolve() for path in taken) or ".json" in (target.suffix, file.suffix):
        raise paths.PathError(
            "write", target, "it could be a result or report", "name another file"
        )


def write(shown: Sequence[View], html: Path | None, csv: Path | None = None) -> None:
    """Nothing is written unless all can be made."""
    if html == csv == paths.STANDARD:
        raise NostallError("standard output can take only one of --html and --csv: name a file")
    made: list[tuple[Path, str]] = []
    for target, render in ((html, _html), (csv, spreadsheet.render)):
        if target:
            _check(target, [*dict(made), *(view.path for view in shown)])
            made.append((target, render(shown)))
    for target, text in made:
        paths.write(target, text.encode(errors="backslashreplace"))
