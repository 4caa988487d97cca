# SPDX-License-Identifier: GPL-2.0-only
"""A finding, and the codes that one can have. A code never changes its meaning."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Literal, NamedTuple

from nostall import hiding
from nostall.errors import CheckFailedError
from nostall.sysctl import keys
from nostall.sysctl.files.syntax import Line
from nostall.sysctl.keys import names, spelling, values
from nostall.text import printable

Severity = Literal["error", "warning", "note"]
SEVERITIES: tuple[Severity, ...] = ("error", "warning", "note")

# Each with its usual severity. Some are only a note where they are harmless or intended.
CODES: dict[str, Severity] = {
    "unreadable": "error",
    "encoding": "error",
    "byte-order-mark": "error",
    "not-an-assignment": "error",
    "line-too-long": "error",
    "malformed-key": "error",
    "rejected": "error",
    "half-applied": "error",
    "algorithm-missing": "error",
    "not-a-root": "error",
    "line-ends": "warning",
    "never-read": "warning",
    "hidden-file": "warning",
    "misread": "warning",
    "too-few-fields": "warning",
    "falling-order": "warning",
    "misspelt-key": "warning",
    "unknown-key": "warning",
    "removed-key": "warning",
    "missing-key": "warning",
    "needs-patch": "warning",
    "module-not-loaded": "warning",
    "overridden": "warning",
    "changed-by-other-key": "warning",
    "loaders-disagree": "warning",
    "all-or-interface": "warning",
    "owned-by-tuned": "warning",
    "owned-by-ufw": "warning",
    "owned-by-docker": "warning",
    "owned-by-kubelet": "warning",
    "owned-by-bpftune": "warning",
    "tcp-feature-off": "warning",
    "limit-too-small": "warning",
    "takes-the-ram": "warning",
    "beyond-ram": "warning",
    "beyond-tcp-mem": "warning",
    "huge-without-limit": "warning",
    "bad-waivers": "warning",
    "ignored-text": "note",
    "no-effect": "note",
    "below-default": "note",
    "large-initial-buffer": "note",
    "not-persistent": "note",
    "drift": "note",
    "not-in-containers": "note",
    "assumption": "note",
    "stale-waiver": "note",
    "expired-waiver": "note",
}


class Finding(NamedTuple):
    severity: Severity
    code: str
    key: str | None
    file: str | None
    line: int | None
    message: str  # the reason, then the remedy
    value: str | None = None  # as the line has it, for a waiver to match

    @property
    def place(self) -> str:
        return ":".join(str(part) for part in (self.file, self.line) if part)


class RefusedError(CheckFailedError):
    def __init__(self, message: str, findings: Sequence[Finding]) -> None:
        super().__init__(message)
        self.findings = findings


def about_file(
    code: str, file: str | None, message: str, *, line: int | None = None, mild: bool = False
) -> Finding:
    severity = "note" if mild else CODES[code]
    return Finding(severity, code, None, file and printable(file), line, printable(message))


def about_key(code: str, line: Line, path: str, message: str, *, mild: bool = False) -> Finding:
    finding = about_file(code, line.file, message, line=line.number, mild=mild)
    value = values.normalised(None, line.value or "")
    if _may_be_secret(code, path):
        value = hiding.HIDDEN
    return finding._replace(key=printable(names.dotted(path)), value=printable(value))


def _may_be_secret(code: str, path: str) -> bool:
    """A line that names no key can be a mistyped secret, or come from any file, through a link."""
    if code not in ("malformed-key", "misspelt-key"):
        return False
    meant = path if keys.lookup(path) else spelling.intended(path)
    return meant is None or hiding.names_a_secret(meant)


def gravest_first(findings: Iterable[Finding]) -> list[Finding]:
    return sorted(
        dict.fromkeys(findings),
        key=lambda f: (SEVERITIES.index(f.severity), f.file or "", f.line or 0),
    )
