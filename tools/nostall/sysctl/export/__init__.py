# SPDX-License-Identifier: GPL-2.0-only
"""A profile or file in another tool's form."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence

from nostall.sysctl import keys
from nostall.sysctl.audit import rules
from nostall.sysctl.audit.findings import RefusedError
from nostall.sysctl.change import applying, refused_lines
from nostall.sysctl.export.for_ansible import ansible
from nostall.sysctl.export.for_containers import docker, kubernetes
from nostall.sysctl.export.for_tuned import tuned
from nostall.sysctl.export.items import Export, Item, refusal
from nostall.sysctl.files import fallback
from nostall.sysctl.files.root import Root
from nostall.sysctl.files.sources import File, Sources, in_boot_order
from nostall.sysctl.host.facts import Target
from nostall.sysctl.keys import names, values
from nostall.sysctl.predict.prediction import Prediction, predict
from nostall.text import printable

TOOLS: dict[str, Callable[[Sequence[File], Sequence[Item]], Export]] = {
    tool.__name__: tool for tool in (tuned, ansible, kubernetes, docker)
}
# Faults that would go along into the export, whatever host it is for.
_FAULTS = ("misread", "too-few-fields", "misspelt-key")


def export(tool: str, files: Sequence[File], kernel: str | None) -> Export:
    # The export is for other machines, so this one's kernel and modules have no say.
    target = Target(Root.empty(), kernel)
    prediction = predict(Sources.of(files), target, whole_host=False)
    items = _items(prediction)
    if prediction.limits_collapses():
        files = applying.falling_back(files, prediction)
    text, remarks = TOOLS[tool](in_boot_order(files), items)
    warnings = [
        printable(f"Warning: `nostall sysctl apply` would refuse {what}")
        for what in dict.fromkeys(_refused_by_apply(prediction, target))
    ]
    return Export("".join(f"# {line}\n" for line in warnings) + text, [*remarks, *warnings])


def _items(prediction: Prediction) -> list[Item]:
    for line, _, _ in refused_lines.secrets(prediction):
        raise refusal(
            line, "it is a secret, or holds what looks like one. Move it to a file of its own"
        )
    if faults := [
        finding
        for finding in rules.judge(prediction)
        if (finding.severity == "error" and finding.code != "algorithm-missing")
        or (finding.severity == "warning" and finding.code in _FAULTS)
    ]:
        raise RefusedError("nothing was exported. Correct the lines above", faults)

    items = {}
    large = fallback.needed_for(prediction.boot.values) if prediction.limits_collapses() else []
    for (line, path, text), outcome, _ in prediction.boot.writes:
        # A pattern stays a pattern: what it matches depends on the machine.
        key = keys.lookup(line.path, prediction.host.version)
        if not text.replace("\t", " ").isprintable():
            raise refusal(line, "its value has a control character or is not UTF-8. Retype it")
        value = outcome.value if outcome.value is not None and outcome.certain else text
        plain = line.path == path and path not in prediction.boot.changed_by
        items[line.path] = Item(
            line,
            names.dotted(line.path),
            values.normalised(key, value),
            key,
            reads_back=plain and outcome.certain and not line.optional,
            falls_back=next((buffer for buffer in large if buffer.path == path), None),
        )
    return list(items.values())


def _refused_by_apply(prediction: Prediction, target: Target) -> Iterator[str]:
    for finding in applying.judged(prediction, target):
        if finding.severity == "error" or applying.needs_force(finding):
            subject = finding.key or "the file"
            yield f"{finding.place}: {subject} [{finding.code}]. {finding.message}"
    yield from (f"{obstacle}." for obstacle in refused_lines.irreversible(prediction))
    for file in prediction.sources.loaded:
        if not file.content:
            yield f"{file.path}: it is empty, as after a failed command."
