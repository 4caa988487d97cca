# SPDX-License-Identifier: GPL-2.0-only
"""Findings about lines that lose: to a later line, to another key, or under one loader."""

from __future__ import annotations

from collections.abc import Iterator

from nostall.sysctl.audit.findings import Finding, about_key
from nostall.sysctl.audit.rules import protections
from nostall.sysctl.audit.rules.files import has_bare_returns
from nostall.sysctl.files import profiles
from nostall.sysctl.files.sources import LOCAL_FOLDER, SYSCTL_CONF
from nostall.sysctl.files.syntax import Line
from nostall.sysctl.keys import names
from nostall.sysctl.predict import simulation
from nostall.sysctl.predict.prediction import Prediction
from nostall.text import quoted

_EITHER = "Delete one of the lines, or give the file that should win a later name."


def judge(prediction: Prediction) -> Iterator[Finding]:
    yield from _overridden(prediction)
    yield from _changed_by_other_keys(prediction)
    yield from _disagreements(prediction)


def _overridden(prediction: Prediction) -> Iterator[Finding]:
    for path, (*losers, winner) in prediction.plan.lines.items():
        for line in losers:
            # To make an exception to a pattern is the way to use one.
            excepted = line.path != winner.path and names.is_pattern(line.path)
            if excepted or line.value is None or line.value.split() == (winner.value or "").split():
                continue
            ours = profiles.is_ours(line.file) and profiles.is_ours(winner.file)
            intended = line.file in prediction.vendor_files or (ours and line.file != winner.file)
            does = "cancels it" if winner.value is None else f"sets {quoted(winner.value)}"
            if path in prediction.rewrites and prediction.decider(path) == line:
                does += ", until TuneD loads this file again"
            remedy = (
                "If that is meant, there is nothing to do."
                if intended
                else protections.remedy(path, line, winner.value or "", _EITHER)
            )
            if winner.file == profiles.OWN_FILE != line.file:
                intended = True
                remedy = "That was given to `nostall sysctl apply`. If it is not meant, delete it."
            elif line.file == profiles.OWN_FILE != winner.file:
                intended = False
                remedy = "For this value to hold after a reboot, delete that line or change it."
            message = f"{quoted(line.value)} is overridden: {winner.place} {does}. {remedy}"
            key = line.path if names.is_pattern(line.path) else path
            yield about_key("overridden", line, key, message, mild=intended)


def _changed_by_other_keys(prediction: Prediction) -> Iterator[Finding]:
    for path, step in prediction.boot.changed_by.items():
        if line := prediction.winner(path):
            taken = prediction.boot.values[path]
            usual = "Delete one of the lines, or set this one last."
            message = (
                f"The kernel changes this key to {taken} when {step.line.place} then sets "
                f"{names.dotted(step.path)}. {protections.remedy(path, line, taken, usual)}"
            )
            mild = line.file in prediction.vendor_files
            yield about_key("changed-by-other-key", line, path, message, mild=mild)


def _disagreements(prediction: Prediction) -> Iterator[Finding]:
    host, boot, procps = prediction.host, prediction.boot, prediction.procps
    explained = {file.path for file in prediction.sources.loaded if has_bare_returns(file)}
    absent = {write.step.path for write in boot.writes if write.absence}
    absent.update(write.step.path for write in procps.writes if write.absence == "module")
    read_at_boot = {file.path for file in prediction.sources.systemd}
    from_command_line = {line.path for line in host.command_line}
    for path in {**boot.values, **procps.values}:
        at_boot, by_hand = boot.values.get(path), procps.values.get(path)
        line = (prediction.procps_plan.lines.get(path) or prediction.plan.lines[path])[-1]
        if (
            by_hand in (at_boot, prediction.settled.values.get(path))
            or line.file in explained
            or path in absent
        ):
            continue
        if by_hand is None and (path in from_command_line or _is_default(path, prediction)):
            continue
        if by_hand is None and line.path != path and not host.running:
            continue  # a pattern that only systemd expands to keys that we know
        results = ["nothing" if value is None else quoted(value) for value in (at_boot, by_hand)]
        message = (
            f"At boot systemd sets {results[0]}, but `sysctl --system` sets {results[1]}. "
            + _cause(line, prediction.winner(path), line.file in read_at_boot, at_boot)
        )
        yield about_key("loaders-disagree", line, path, message)


def _is_default(path: str, prediction: Prediction) -> bool:
    return prediction.boot.values.get(path) == simulation.default(path, prediction.host)


def _cause(line: Line, winner: Line | None, read_at_boot: bool, at_boot: str | None) -> str:
    if not read_at_boot and line.file == SYSCTL_CONF:
        return (
            f"systemd does not read {SYSCTL_CONF}, so no boot sets this. Delete the line, or if it "
            f"is still wanted, move it to a file in {LOCAL_FOLDER}."
        )
    if not read_at_boot:
        return "systemd skips a file whose name begins with a dot: if it is wanted, rename it."
    if winner and winner.value is not None and winner.file != line.file:
        return f"procps lets this line win, and systemd {winner.place}: keep only one of them."
    if at_boot is None:
        return "systemd tries only the key's last line, and procps each: keep one good line."
    return "procps writes every line, and systemd only each key's last: keep one plain line."
