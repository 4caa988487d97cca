# SPDX-License-Identifier: GPL-2.0-only
"""Rewriting a `hooks` file so that it makes a commit's edits.

One tree shows one variant of each hook. The others, the comments, and each hook that still does
its part stay as they were written.
"""

import difflib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from nostall.errors import CheckFailedError
from nostall.kernel import fitting
from nostall.kernel.patchset import Hook, Variant, lines_of, parse_hooks


@dataclass(frozen=True)
class Edit:
    """Lines `start` up to `end` become `lines`."""

    start: int
    end: int
    lines: Sequence[str]


@dataclass
class Rewrite:
    # What takes the place of each variant, by its span.
    variants: dict[tuple[int, int], list[Variant]] = field(default_factory=dict)
    new_hooks: list[Hook] = field(default_factory=list)
    # The hooks with variants that a person must bring into line.
    to_port: list[str] = field(default_factory=list)


def rehook(source: str, changes: Mapping[str, tuple[str, str]]) -> tuple[str, list[str]]:
    """`changes` has each file before and after. Returns the new text, and the hooks to port."""
    hooks, rewrite = parse_hooks(source, "hooks"), Rewrite()
    for path, (before, after) in sorted(changes.items()):
        _rehook_file(path, [hook for hook in hooks if hook.path == path], before, after, rewrite)
    lines = lines_of(source)
    for (start, end), variants in sorted(rewrite.variants.items(), reverse=True):
        comments = [line for line in lines[start:end] if line.startswith("#")]
        lines[start:end] = comments + [x for each in variants for x in (lines[start], *each.lines)]
    for hook in rewrite.new_hooks:
        if [line for line in lines if line.startswith("--- ")][-1:] != [f"--- {hook.path}"]:
            lines.append(f"--- {hook.path}")
        lines += [f"@@ {hook.name}", *hook.variants[0].lines]
    return "".join(f"{line}\n" for line in lines), rewrite.to_port


def _rehook_file(path: str, hooks: Sequence[Hook], text: str, after: str, rewrite: Rewrite) -> None:
    unrewritten = text
    for hook in hooks:
        won, fitted = fitting.winner(hook, text), fitting.hooked(hook, unrewritten)
        unrewritten = unrewritten if fitted is None else fitted
        if not won and fitted is not None and len(hook.variants) == 1:
            # An earlier hook's change took its context. What is left of it becomes a new hook.
            rewrite.variants[hook.variants[0].span] = []
            continue
        if won and _still_right(won, text, after):
            text = _made(won, text)
            continue
        variant = _adjusted(won, text, after) if won else _for_misfit(hook, text, after)
        text = _made(variant, text) if variant else text
        if won:
            _replace(hook, won, variant, rewrite)
        elif variant:
            rewrite.variants[hook.variants[-1].span] = [hook.variants[-1], variant]
    names = {hook.name for hook in hooks}
    free_names = (name for n in range(1, 10000) if (name := f"edit-{n}") not in names)
    grown = 0
    for edit in _edits(text, after):
        moved = Edit(edit.start + grown, edit.end + grown, edit.lines)
        variant = _variant(text, [moved], moved.start, moved.end)
        rewrite.new_hooks.append(Hook(path, next(free_names), (variant,)))
        text = _made(variant, text)
        grown += len(edit.lines) - (edit.end - edit.start)


def _made(variant: Variant, text: str) -> str:
    if (result := fitting.hooked(Hook("", "", (variant,)), text)) is None:
        raise CheckFailedError("a hook cannot edit an empty file, or a last line with no newline")
    return result


def _still_right(variant: Variant, text: str, after: str) -> bool:
    if variant.old == variant.new:
        return True
    if variant.text("-") and fitting.places(after, variant.old):
        return False
    added_already = len(fitting.places(text, variant.new)) if variant.text("+") else 0
    return len(fitting.places(after, variant.new)) > added_already


def _edits(text: str, after: str) -> list[Edit]:
    old, new = lines_of(text), lines_of(after)
    opcodes = difflib.SequenceMatcher(None, old, new).get_opcodes()
    return [Edit(a, b, new[c:d]) for kind, a, b, c, d in opcodes if kind != "equal"]


def _adjusted(won: Variant, text: str, after: str) -> Variant | None:
    """The edits in or beside the place of `won`. None if there is none."""
    start = text.count("\n", 0, fitting.places(text, won.old)[0])
    end = start + won.old.count("\n")
    edits = [edit for edit in _edits(text, after) if edit.start <= end and edit.end >= start]
    if not edits:
        return None
    return _variant(text, edits, min(start, edits[0].start), max(end, edits[-1].end))


def _for_misfit(hook: Hook, text: str, after: str) -> Variant:
    """A variant for a kernel that has changed, from the edit that is most like the hook's."""

    def likeness(edit: Edit) -> float:
        added = "".join(f"{line}\n" for line in edit.lines).split()
        return max(
            difflib.SequenceMatcher(None, added, each.text("+").split()).ratio()
            for each in hook.variants
        )

    best = max(_edits(text, after), key=likeness, default=None)
    if not best or likeness(best) < 0.5:
        raise CheckFailedError(
            f'the hook "{hook.name}" does not fit {hook.path}, and the commit has no edit like '
            "it: add a variant to its `hooks` file by hand"
        )
    return _variant(text, [best], best.start, best.end)


def _variant(text: str, edits: Sequence[Edit], start: int, end: int) -> Variant:
    """The edits, with lines `start` to `end` and as few others as it takes to place them."""
    lines = lines_of(text)
    for extra in range(len(lines) + 1):
        first, last = max(start - extra, 0), min(end + extra, len(lines))
        old = "".join(f"{line}\n" for line in lines[first:last])
        # Something must stay or come, or nothing would tell where to take the hook out.
        remains = last - first > sum(edit.end - edit.start - len(edit.lines) for edit in edits)
        if remains and old.strip("{}\t\n ") and len(fitting.places(text, old)) == 1:
            break
    marked, at = [], first
    for edit in edits:
        marked += [f" {line}" for line in lines[at : edit.start]]
        marked += [f"-{line}" for line in lines[edit.start : edit.end]]
        marked += [f"+{line}" for line in edit.lines]
        at = edit.end
    return Variant((*marked, *(f" {line}" for line in lines[at:last])))


def _replace(hook: Hook, won: Variant, variant: Variant | None, rewrite: Rewrite) -> None:
    """A variant that adds the same lines in another place gets the same change."""
    rewrite.variants[won.span] = [variant] if variant else []
    for other in (each for each in hook.variants if each is not won):
        if not variant:
            rewrite.variants[other.span] = []
        elif ported := _ported(other, won, variant):
            rewrite.variants[other.span] = [ported]
        elif (
            other.old != other.new and (name := f"{hook.path}: {hook.name}") not in rewrite.to_port
        ):
            rewrite.to_port.append(name)


def _ported(other: Variant, won: Variant, variant: Variant) -> Variant | None:
    if other.text("+") != won.text("+") or variant.old != won.old:
        return None
    shapes = [_around_additions(each) for each in (other, won, variant)]
    if not (shapes[0] and shapes[1] and shapes[1] == shapes[2]):
        return None
    added = (line for line in variant.lines if line[0] == "+")
    return Variant((*shapes[0][0], *added, *shapes[0][1]))


def _around_additions(variant: Variant) -> tuple[tuple[str, ...], tuple[str, ...]] | None:
    """The lines before and after those that it adds, if it adds them in one place."""
    added = [index for index, line in enumerate(variant.lines) if line[0] == "+"]
    if not added or added[-1] - added[0] >= len(added):
        return None
    return variant.lines[: added[0]], variant.lines[added[-1] + 1 :]
