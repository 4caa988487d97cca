# SPDX-License-Identifier: GPL-2.0-only
"""Findings about one line: its key is not there, or its value is not taken as it was meant."""

from __future__ import annotations

import re
from collections.abc import Iterator

from nostall.sysctl import keys
from nostall.sysctl.audit.findings import Finding, about_key
from nostall.sysctl.audit.rules.files import has_bare_returns, invisible_cause
from nostall.sysctl.files import syntax
from nostall.sysctl.host.facts import Host
from nostall.sysctl.keys import Key, names, spelling, values
from nostall.sysctl.predict import simulation
from nostall.sysctl.predict.prediction import Prediction
from nostall.sysctl.predict.simulation import Write
from nostall.text import quoted

_COMMENT = re.compile(r"(^|[\s\d])(#|;|//)")
_QUOTES = "\"'`\u2018\u2019\u201c\u201d"
_UNIT = re.compile(r"(?i)\d\s?([kmgt]i?b?|b|bytes|[mun]?s|sec\w*|min|%)(?!\w)")
_MOVE_COMMENT = "A comment after a value is part of the value: put it on a line of its own."
_DROP_QUOTES = "Quotes are part of the value: remove them."


def judge(prediction: Prediction) -> Iterator[Finding]:
    host, loaded = prediction.host, prediction.sources.loaded
    wide = {file.path for file in loaded if syntax.wide_encoding(file.content)}
    run_together = {file.path for file in loaded if has_bare_returns(file)}
    # A line that loses at boot is still written by procps.
    others = (w for w in prediction.procps.writes if w.step.line.file not in run_together)
    judged = set()
    for write in (*prediction.boot.writes, *others):
        line = write.step.line
        if line.file in wide or (line.file, line.number) in judged:
            continue
        key = host.key(write.step.path)
        if write.absence:
            mild = line.optional or line.file in prediction.vendor_files
            found = list(_absent(write, key or Key(), host, mild))
        elif key is None or key.type in values.UNPREDICTED_TYPES:
            found = [*_unknown(write, key, host), *_effect(write, key or Key(), host)]
        else:
            found = [*_value(write, key, host), *_effect(write, key, host)]
        # A pattern is reported for the first key on which it goes wrong.
        if found or line.path == write.step.path:
            judged.add((line.file, line.number))
        yield from found


def _about(write: Write, code: str, message: str, mild: bool = False) -> Finding:
    return about_key(code, write.step.line, write.step.path, message, mild=mild)


def _absent(write: Write, key: Key, host: Host, mild: bool) -> Iterator[Finding]:
    path, series = write.step.path, keys.show_version(host.version)
    if write.absence == "malformed":
        yield from _malformed(write)
    elif write.absence == "misspelt":
        meant = names.dotted(spelling.intended(path) or "")
        yield _about(write, "misspelt-key", f"There is no such key. Write {meant}.", mild)
    elif write.absence == "unknown":
        first, last = (keys.show_version(each) for each in (keys.OLDEST, keys.NEWEST))
        message = (
            f"No kernel that is known, from Linux {first} to {last}, has this key, so the line "
            "does nothing. Delete it. If another's module or patch brings the key, prefix a -."
        )
        yield _about(write, "unknown-key", message, mild)
    elif write.absence == "removed":
        advice = key.advice or "Delete the line."
        message = f"Linux {key.removed} and later do not have this key. {advice}"
        yield _about(write, "removed-key", message, mild)
    elif write.absence == "too-old":
        message = f"Linux {series} does not have this key yet. Delete the line, or upgrade."
        yield _about(write, "missing-key", message, mild)
    elif write.absence == "unpatched":
        message = (
            "This kernel lacks the nostall TCP patch, so the line does nothing. Boot a "
            "patched kernel, or delete the line."
        )
        yield _about(write, "needs-patch", message, mild)
    elif write.absence == "module":
        message = (
            f"This key exists only once {key.module} is loaded, and nothing loads that "
            "before the files are read at boot. Name it in a file in /etc/modules-load.d."
        )
        yield _about(write, "module-not-loaded", message, mild)
    elif write.absence == "interface":
        message = (
            f"There is no interface {keys.interface_of(path)} now. udev sets the key if one "
            "appears; otherwise correct the name."
        )
        yield _about(write, "missing-key", message, mild=True)
    else:
        message = "This kernel was built without this key. Delete the line, or prefix a -."
        yield _about(write, "missing-key", message, mild)


def _malformed(write: Write) -> Iterator[Finding]:
    line, path = write.step.line, write.step.path
    if line.number == 1 and path.startswith("\ufeff"):
        return  # reported for the file
    meant = spelling.visible_part(path)
    if cause := invisible_cause(path):
        message = f"The name holds {cause}, so it is no key and the line is lost. Retype the line."
    else:
        guess = meant if "/" in meant else spelling.intended(meant)
        name = names.dotted(guess) if guess and guess != path else "the key's full name"
        message = f"{quoted(names.dotted(path))} is not a key. Write only {name} before the =."
    yield about_key("malformed-key", line, meant or path, message)


def _unknown(write: Write, key: Key | None, host: Host) -> Iterator[Finding]:
    """We cannot tell what the kernel takes here, so these are notes."""
    path, text = write.step.path, write.step.text
    if host.running and not key and path not in (host.live or {}):
        what = "No key matches this now" if names.is_pattern(path) else "There is no such key now"
        message = f"{what}. Unless a module or device brings it by boot time, delete the line."
        yield _about(write, "missing-key", message, mild=True)
    elif remedy := _stray_text(text):
        yield _about(write, "misread", f"The kernel is given {quoted(text)}. {remedy}", mild=True)


def _stray_text(text: str) -> str | None:
    if cause := invisible_cause(text):
        return f"The value holds {cause}: retype it."
    if text and text[0] in _QUOTES:
        return _DROP_QUOTES
    return _MOVE_COMMENT if re.search(r"\s[#;]", text) else None


def _remedy(text: str, key: Key) -> str:
    if key.type == "read-only":
        return "Delete the line."
    if remedy := _stray_text(text):
        return remedy
    if _COMMENT.search(text):
        return "Remove the ; at the end." if text.endswith(";") else _MOVE_COMMENT
    if key.type not in values.NUMBER_TYPES:
        return "Correct the value."
    if _UNIT.search(text):
        return "The kernel knows no units: write the plain number."
    if re.search(r"(?<![\w.,])0\d*[89]", text):
        return "A leading 0 means octal: remove it."
    if re.search(r"\d[,._]\s?\d", text):
        return "Write whole numbers without separators, with spaces between fields."
    return "Correct the value."


def _value(write: Write, key: Key, host: Host) -> Iterator[Finding]:
    text, outcome = write.step.text, write.outcome
    if outcome.error and key.type in keys.algorithms() and re.fullmatch(r"[\w-]+", text):
        offered = ", ".join(sorted(host.algorithms[key.type]))
        kind = "congestion control" if key.type == "congestion" else "qdisc"
        message = (
            f"The kernel has no {kind} called {quoted(text)}, built in or as a module, so it "
            f"keeps its default. Install the module, or choose one of: {offered}."
        )
        yield _about(write, "algorithm-missing", message, write.step.line.optional)
    elif outcome.error and outcome.value is None:
        bound = next((b for b in (key.at_least, key.at_most) if b and b in outcome.error), None)
        advice = f"Set {bound} first, or correct the value." if bound else _remedy(text, key)
        message = f"The kernel rejects {quoted(text)}: {outcome.error}. {advice}"
        yield _about(write, "rejected", message)
    elif outcome.error:
        message = (
            f"The kernel takes only part of {quoted(text)}, leaving {outcome.value}: "
            f"{outcome.error}. {_remedy(text, key)}"
        )
        yield _about(write, "half-applied", message)
    elif key.type == "text":
        too_long = f"Keep it to {key.max} bytes." if outcome.ignored else None
        if remedy := too_long or _stray_text(text):
            yield _about(
                write, "misread", f"The key becomes {quoted(outcome.value or '')}. {remedy}"
            )
    else:
        yield from _accepted(write, key)


def _accepted(write: Write, key: Key) -> Iterator[Finding]:
    text, outcome = write.step.text, write.outcome
    if octal := [f for f in outcome.fields if re.fullmatch(r"-?0\d+", f) and abs(int(f)) > 7]:
        message = f"A leading 0 means octal, so {octal[0]} is {int(octal[0], 8)}. Remove the 0."
        yield _about(write, "misread", message)
    if _COMMENT.match(outcome.ignored):
        message = f"The kernel happens to ignore {quoted(outcome.ignored)} here. {_MOVE_COMMENT}"
        yield _about(write, "ignored-text", message)
    elif outcome.ignored:
        count = "one value" if key.fields == 1 else f"{key.fields} values"
        remedy = _remedy(text, key) if _UNIT.search(text) else f"The key takes {count}."
        message = f"The kernel reads {outcome.value} and drops {quoted(outcome.ignored)}. {remedy}"
        yield _about(write, "misread", message)
    fields = values.numbers(outcome.value)
    if key.falling and 0 < len(outcome.fields) < key.fields:
        message = (
            f"This sets the first {len(outcome.fields)} of {key.fields} fields, from the minimum "
            f"on, and not the maximum: the key becomes {outcome.value}. Give all {key.fields}."
        )
        yield _about(write, "too-few-fields", message)
    elif key.falling == "accepted" and fields != sorted(fields):
        message = (
            f"The kernel accepts {outcome.value}, but the fields go from the smallest limit to "
            "the largest. Put them in rising order."
        )
        yield _about(write, "falling-order", message)


def _effect(write: Write, key: Key, host: Host) -> Iterator[Finding]:
    if keys.reached(host.version, key.inert):
        advice = key.advice or "Delete the line."
        message = f"This key reads back, but Linux {key.inert} and later ignore it. {advice}"
        yield _about(write, "no-effect", message)
    path = write.step.path
    if (
        key.module
        and path.startswith(simulation.DEVICES)
        and simulation.is_late(path, key.module, host)
    ):
        message = (
            f"This key exists only once {key.module} is loaded, which a device can cause too "
            "late. If the line has no effect, name the module in a file in /etc/modules-load.d."
        )
        yield _about(write, "module-not-loaded", message, mild=True)
    if key.patch and host.patched is None:
        message = (
            "Only a kernel with the nostall TCP patch has this key, and this one is taken to "
            "have it. Say so with --patched, or else give --unpatched."
        )
        yield _about(write, "needs-patch", message, mild=True)
