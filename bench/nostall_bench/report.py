# SPDX-License-Identifier: GPL-2.0-only
"""Printing a result. Everything shown comes from the saved file."""

from pathlib import Path

from rich.console import Console
from rich.errors import NotRenderableError

from nostall.errors import NostallError
from nostall_bench import result
from nostall_bench.crypt import summary as crypt_summary
from nostall_bench.tcp import summary as tcp_summary

RENDERERS = {
    "tcp": tcp_summary.render,
    "tcp-calibration": tcp_summary.render_calibration,
    "crypt": crypt_summary.render,
}


def show(path: Path) -> None:
    saved = result.load(path)
    # A file's text is never markup.
    console = Console(markup=False, emoji=False, highlight=False)
    try:
        parts = RENDERERS[saved["harness"]](saved)
        parts += [f"Not run: {name}: {reason}" for name, reason in saved["skipped"].items()]
        with console.capture() as captured:
            console.print(*parts, sep="\n")
    except (
        ArithmeticError,
        AttributeError,
        LookupError,
        NotRenderableError,
        TypeError,
        ValueError,
    ) as error:
        raise NostallError(
            f"{path} is damaged or from another harness ({error!r}): "
            "give a file as `nostall bench` wrote it"
        ) from None
    print(f"\n{captured.get()}Raw samples: {path}")
