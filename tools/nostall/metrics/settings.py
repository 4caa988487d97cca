# SPDX-License-Identifier: GPL-2.0-only
"""The audit's findings, and drift from the sysctl files."""

from collections import Counter
from collections.abc import Iterator

from nostall.metrics.samples import Sample
from nostall.sysctl.audit import waiver_matching
from nostall.sysctl.audit.findings import SEVERITIES
from nostall.sysctl.audit.rules.runtime import drifted
from nostall.sysctl.files import sources
from nostall.sysctl.host.facts import Target
from nostall.sysctl.keys import names
from nostall.sysctl.predict.prediction import predict


def sysctl_samples(target: Target) -> Iterator[Sample]:
    prediction = predict(sources.discover(target.root), target, whole_host=True)
    sifted = waiver_matching.judge(prediction, target)
    may_drift = {each.finding.key for each in sifted.waived if each.finding.code == "drift"}
    for path, differs in sorted(drifted(prediction).items()):
        meaning = "Whether a key's live value differs from the one that the files give at boot."
        if (key := names.dotted(path)) not in may_drift:
            yield Sample("nostall_sysctl_drift", meaning, int(differs), {"key": key})
    used = {each.waiver for each in sifted.waived}
    for state, count in (
        ("used", len(used)),
        ("stale", len(sifted.stale)),
        ("expired", len(sifted.expired)),
    ):
        meaning = "Waivers of the audit's findings."
        yield Sample("nostall_sysctl_waivers", meaning, count, {"state": state})
    found = Counter(finding.severity for finding in sifted.findings)
    for severity in SEVERITIES:
        meaning = "Findings of `nostall sysctl audit` that are not waived."
        yield Sample("nostall_sysctl_findings", meaning, found[severity], {"severity": severity})
    for (code, level), count in sorted(
        Counter((f.code, f.severity) for f in sifted.findings).items()
    ):
        meaning = "The same findings, for each code that has any."
        labels = {"code": code, "severity": level}
        yield Sample("nostall_sysctl_findings_by_code", meaning, count, labels)
