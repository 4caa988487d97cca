# SPDX-License-Identifier: GPL-2.0-only
"""A saved `sysctl -a` lists every key, also those that nobody chose and none can set."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from nostall.sysctl.audit.findings import Finding, about_file
from nostall.sysctl.keys import names, values
from nostall.sysctl.predict import simulation
from nostall.sysctl.predict.prediction import Prediction
from nostall.text import printable

# Nobody writes so many read-only keys by hand.
_READ_ONLY_KEYS = 4
# What comes of listing a running kernel's keys, and not of their values.
_OF_ANY_LISTING = (
    *("module-not-loaded", "missing-key", "unknown-key", "no-effect", "below-default"),
    *("all-or-interface", "changed-by-other-key"),
)


def sift(findings: Iterable[Finding], prediction: Prediction) -> Iterator[Finding]:
    """In such a file, one note stands for all that any dump would bring."""
    read_only: dict[str, set[str]] = {}
    for step, outcome, _ in prediction.procps.writes:
        if outcome.error == values.READ_ONLY and step.path == step.line.path:
            read_only.setdefault(printable(step.line.file), set()).add(step.path)
    dumps = {file: paths for file, paths in read_only.items() if len(paths) >= _READ_ONLY_KEYS}
    for file in dumps:
        message = (
            "This is taken to be a saved `sysctl -a`, so only its values are judged. To set them, "
            "keep only the lines that you need: the loaders fail on its read-only keys."
        )
        yield about_file("assumption", file, message)
    for finding in findings:
        if finding.file not in dumps or not _is_expected(finding, dumps[finding.file], prediction):
            yield finding


def _is_expected(finding: Finding, read_only: set[str], prediction: Prediction) -> bool:
    path = names.to_path(finding.key or "")
    if finding.code in _OF_ANY_LISTING or path in read_only:
        return True
    if finding.code == "overridden":  # a value of several lines repeats its key
        return len({line.file for line in prediction.plan.lines.get(path, ())}) == 1
    # Some keys, such as vm.dirty_bytes, start with a value that they would not take.
    return finding.code == "rejected" and finding.value == simulation.default(path, prediction.host)
