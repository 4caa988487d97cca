# SPDX-License-Identifier: GPL-2.0-only
"""Auditing files as they would be after some repairs."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from nostall.sysctl.audit import waiver_matching
from nostall.sysctl.audit.findings import Finding
from nostall.sysctl.change import refused_lines
from nostall.sysctl.files import sources
from nostall.sysctl.files.root import Root
from nostall.sysctl.files.sources import LOCAL_FOLDER, SYSCTL_CONF, File, Sources
from nostall.sysctl.host.facts import Target
from nostall.sysctl.keys import names
from nostall.sysctl.predict.prediction import Prediction, predict
from nostall.text import printable

# How distributions made systemd read /etc/sysctl.conf, until some dropped the link.
LINK, LINK_TARGET = f"{LOCAL_FOLDER}/99-sysctl.conf", "../sysctl.conf"


class Draft(NamedTuple):
    contents: Mapping[str, bytes]  # of the files that may be repaired, with their links followed
    linked: bool = False  # whether LINK is added

    def __hash__(self) -> int:
        return hash((*self.contents.items(), self.linked))


class Survey(NamedTuple):
    draft: Draft
    prediction: Prediction
    findings: Sequence[Finding]  # those not waived
    real: Mapping[str | None, str]  # each finding's file, with its links followed

    def faults_beyond(self, earlier: Survey) -> list[Finding]:
        """In what the audit got worse."""
        known = Counter(map(earlier.kind, earlier.faults()))
        now = self.faults()
        more = Counter(map(self.kind, now)) - known
        return [finding for finding in now if self.kind(finding) in more]

    def kind(self, finding: Finding) -> tuple[str, str | None, str | None]:
        return finding.code, finding.key, self.real.get(finding.file, finding.file)

    def faults(self) -> list[Finding]:
        """Errors and warnings, and writes that `apply` would not make either."""
        refused = (
            Finding(
                "warning",
                "cannot-be-undone",
                printable(names.dotted(path)),
                printable(line.file),
                line.number,
                f"This key {reason}.",
            )
            for line, path, reason in refused_lines.irreversible(self.prediction)
        )
        return [*(f for f in self.findings if f.severity != "note"), *dict.fromkeys(refused)]


class _Drafted(Root):
    draft: Draft

    def resolve(self, path: str) -> str:
        return super().resolve(SYSCTL_CONF if self.draft.linked and path == LINK else path)

    def read(self, path: str) -> bytes:
        content = self.draft.contents.get(self.resolve(path))
        return super().read(path) if content is None else content

    def list(self, path: str) -> list[str]:
        added = self.draft.linked and path == LOCAL_FOLDER
        return super().list(path) + [LINK.rpartition("/")[2]] * added


def of_host(draft: Draft, target: Target) -> Survey:
    root = _Drafted(target.root.folder)
    root.draft = draft
    found = sources.discover(root)
    real = {file.path: root.resolve(file.path) for file in found.loaded if not file.error}
    return _survey(draft, predict(found, target, whole_host=True), target, real)


def of_files(draft: Draft, target: Target) -> Survey:
    """As `check` would, for files that the host does not load."""
    found = Sources.of(File(path, content) for path, content in draft.contents.items())
    real = {path: path for path in draft.contents}
    return _survey(draft, predict(found, target, whole_host=False), target, real)


def _survey(draft: Draft, prediction: Prediction, target: Target, real: dict[str, str]) -> Survey:
    findings = waiver_matching.judge(prediction, target).findings
    return Survey(draft, prediction, findings, {printable(path): real[path] for path in real})
