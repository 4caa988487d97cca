# SPDX-License-Identifier: GPL-2.0-only
"""From a survey's findings to the next draft."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from typing import NamedTuple

from nostall import hiding
from nostall.sysctl import keys
from nostall.sysctl.audit.findings import Finding
from nostall.sysctl.change.fixing import line_repairs
from nostall.sysctl.change.fixing.surveys import LINK, Draft, Survey
from nostall.sysctl.files import syntax
from nostall.sysctl.files.sources import SYSCTL_CONF
from nostall.sysctl.keys import names
from nostall.text import decode, encode, printable

_MENDABLE = (
    *("not-an-assignment", "malformed-key", "misspelt-key"),
    *("rejected", "half-applied", "misread", "ignored-text", "falling-order"),
)


class Repair(NamedTuple):
    file: str
    text: str | None = None  # of the line, unless it is to the whole file
    key: str | None = None  # that the line then sets
    disables: bool = False
    becomes: str = ""  # the text of the line that then sets the key


class Step(NamedTuple):
    draft: Draft
    repairs: list[Repair]


Allowed = Callable[[Repair], bool]
_Edit = tuple[Repair, int, list[str]]  # with the line's number, and what replaces it


class _Faulty(NamedTuple):
    file: str
    number: int
    text: str
    findings: list[Finding]


def step(survey: Survey, allowed: Allowed, *, guess: bool, may_link: bool) -> Step | None:
    """One kind of repair, since each can change what the audit says of the next."""
    return (
        _whole_files(survey, allowed)
        or _edited(survey.draft, _mends(survey, guess), allowed)
        or (_link(survey) if may_link and allowed(Repair(LINK)) else None)
        or _edited(survey.draft, _disablings(survey), allowed)
    )


def _whole_files(survey: Survey, allowed: Allowed) -> Step | None:
    contents, made = dict(survey.draft.contents), []
    for file, content in contents.items():
        codes = {f.code for f in survey.findings if survey.real.get(f.file) == file}
        if (new := line_repairs.readable(content, codes)) != content and allowed(Repair(file)):
            contents[file] = new
            made.append(Repair(file))
    return Step(survey.draft._replace(contents=contents), made) if made else None


def _link(survey: Survey) -> Step | None:
    unread = survey.real.get(SYSCTL_CONF) in survey.draft.contents and any(
        (finding.code, finding.file) == ("loaders-disagree", SYSCTL_CONF)
        for finding in survey.findings
    )
    if unread and not survey.draft.linked:
        return Step(survey.draft._replace(linked=True), [Repair(LINK)])
    return None


def _faulty_lines(survey: Survey) -> Iterator[_Faulty]:
    found: dict[str, dict[int, list[Finding]]] = {}
    for finding in survey.findings:
        if (file := survey.real.get(finding.file)) and finding.line:
            found.setdefault(file, {}).setdefault(finding.line, []).append(finding)
    for file, content in survey.draft.contents.items():
        if file not in found:
            continue
        # procps numbers such lines in another way, and a mark is not the line's own.
        if syntax.wide_encoding(content) or content != line_repairs.readable(
            content, ["line-ends"]
        ):
            continue
        texts = syntax.LINE_END.split(decode(content))
        for number, findings in found[file].items():
            text = texts[number - 1]
            marked = number == 1 and text.startswith("\ufeff")
            secret = hiding.names_a_secret(text) or hiding.hide_in_file(text) != text
            if not marked and "\0" not in text and not secret:
                yield _Faulty(file, number, text, findings)


def _mends(survey: Survey, guess: bool) -> Iterator[_Edit]:
    version = survey.prediction.host.version
    for file, number, text, findings in _faulty_lines(survey):
        if any(finding.code in _MENDABLE for finding in findings):
            lines, path = line_repairs.mended(text, version, guess=guess)
            if lines != [text]:
                key = path and printable(names.dotted(path))
                yield Repair(file, text, key, becomes=lines[-1]), number, lines


def _disablings(survey: Survey) -> Iterator[_Edit]:
    faulty = {(f.file, f.line) for f in survey.findings if f.severity != "note"}
    # Comment marks would ruin some other kind of file, named by mistake.
    of_settings = {
        survey.real.get(printable(path))
        for path, parsed in survey.prediction.parsed.items()
        if sum(bool(keys.lookup(line.path)) for line in parsed.lines) >= len(parsed.not_assignments)
    }
    for file, number, text, findings in _faulty_lines(survey):
        repair = Repair(file, text, disables=True)
        for finding in (finding for finding in findings if finding.severity != "note"):
            path = names.to_path(finding.key or "")
            key = keys.lookup(path, survey.prediction.host.version)
            winner = survey.prediction.winner(path)
            if finding.code == "not-an-assignment" and line_repairs.is_prose(text):
                line = f"# {text}" if file in of_settings else None
            elif finding.code == "removed-key":
                line = line_repairs.disabled(text, "Linux no longer has this key")
            elif finding.code == "rejected" and key and key.type == "read-only":
                line = None if "*" in text else line_repairs.disabled(text, "this key is read-only")
            elif finding.code == "overridden" and winner and winner.value is not None:
                # Between two files, or against a faulty line, either could be the one to keep.
                place = printable(winner.file), winner.number
                sure = place[0] == finding.file and place not in faulty and winner.path == path
                line = line_repairs.disabled(text, "a later line sets this key") if sure else None
            else:
                line = None
            if line:
                yield repair, number, [line]
                break


def _edited(draft: Draft, edits: Iterator[_Edit], allowed: Allowed) -> Step | None:
    pieces: dict[str, list[str]] = {}  # each line, then its end
    made = []
    for repair, number, lines in edits:
        if allowed(repair):
            if repair.file not in pieces:
                text = decode(draft.contents[repair.file])
                pieces[repair.file] = re.split(f"({syntax.LINE_END.pattern})", text)
            ending = "\r\n" if pieces[repair.file][1:2] == ["\r\n"] else "\n"
            pieces[repair.file][2 * (number - 1)] = ending.join(lines)
            made.append(repair)
    changed = {file: encode("".join(parts)) for file, parts in pieces.items()}
    return Step(draft._replace(contents={**draft.contents, **changed}), made) if made else None
