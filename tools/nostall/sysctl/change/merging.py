# SPDX-License-Identifier: GPL-2.0-only
"""Adding settings to nostall's own file, and keeping all else that it holds."""

from __future__ import annotations

import fnmatch
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from nostall.errors import NostallError
from nostall.sysctl import keys
from nostall.sysctl.audit import waivers
from nostall.sysctl.files import fallback, sources, syntax
from nostall.sysctl.files.profiles import OWN_FILE
from nostall.sysctl.files.root import Root
from nostall.sysctl.files.sources import File
from nostall.sysctl.keys import Key, names
from nostall.text import decode, encode

_HEADING = b"""\
# Settings given to `nostall sysctl apply` as KEY=VALUE or through a pipe.
# You can edit or delete any line.

"""


class _Block(NamedTuple):
    """A setting with the comment above it, or any other lines."""

    texts: list[str]
    path: str = ""

    @property
    def meaning(self) -> list[tuple[str | None, bool]]:
        content = encode("\n".join(self.texts))
        both = content + b"\n" + fallback.with_patch(content)
        return [(line.value, line.optional) for line in syntax.as_systemd("", both).lines]


def present(root: Root) -> File:
    file = sources.read_or_empty(root, OWN_FILE)
    if file.error or syntax.wide_encoding(file.content):
        reason = file.error.strerror if file.error else "it is not UTF-8"
        raise NostallError(f"cannot add to {OWN_FILE} ({reason}). Correct that, or move it away")
    return file


def merged(own: File, additions: Sequence[File]) -> File:
    """The same file, byte for byte, if it has those settings already."""
    old_blocks, old_waivers = _blocks(own.content or _HEADING), waivers.parse_embedded(own)
    blocks, kept = list(old_blocks), old_waivers
    for file in additions:
        # Of two lines for a key, only the last counts.
        latest = {b.path: b for b in reversed(_blocks(file.content)) if b.path}
        changed = [block.path for block in reversed(latest.values()) if _put(block, blocks)]
        brought = waivers.parse_embedded(file)
        kept = [w for w in kept if names.to_path(w.subject.key or "") not in changed]
        subjects = {waiver.subject for waiver in brought}
        kept = [*(w for w in kept if w.subject not in subjects), *brought]
    if blocks == old_blocks and {w[:3] for w in kept} == {w[:3] for w in old_waivers}:
        return own
    return own._replace(
        content=_joined([*blocks, _Block(waivers.as_comments(kept) if kept else [])])
    )


def remainder(own: File, additions: Sequence[File]) -> File:
    """Its settings that these leave as they are."""
    replaced = {block.path for file in additions for block in _blocks(file.content)}
    return own._replace(content=_joined(b for b in _blocks(own.content) if b.path not in replaced))


def _joined(blocks: Iterable[_Block]) -> bytes:
    return encode("".join(f"{text}\n" for block in blocks for text in block.texts))


def _put(new: _Block, blocks: list[_Block]) -> bool:
    """Returns whether the key's value changes. A line keeps its place, as bounds need an order."""
    effects = _effects(new.path)
    # Of such a pair as dirty_bytes and dirty_ratio, the kernel heeds one.
    blocks[:] = [block for block in blocks if effects.get(block.path) != "0"]
    places = [at for at, block in enumerate(blocks) if block.path == new.path]
    same = bool(places) and blocks[places[-1]].meaning == new.meaning
    if places and not _is_undone(new.path, blocks[places[-1] + 1 :]):
        blocks[places[-1]] = blocks[places[-1]] if same else new
    else:
        blocks[:] = [*(block for block in blocks if block.path != new.path), new]
    return not same


def _is_undone(path: str, later: Iterable[_Block]) -> bool:
    return any(fnmatch.fnmatchcase(path, each) for block in later for each in _effects(block.path))


def _effects(path: str) -> dict[str, str]:
    key = keys.lookup(path) or Key()
    return {names.to_path(name): effect for name, effect in key.effects.items()}


def _blocks(content: bytes) -> list[_Block]:
    paths = {line.number: line.path for line in syntax.as_systemd("", content).lines}
    blocks: list[_Block] = []
    comment: list[str] = []
    for number, text in enumerate(syntax.lines_of(decode(content)), start=1):
        if text.startswith(fallback.MARK) and number - 1 in paths:
            blocks[-1].texts.append(text)
        elif not text.lstrip().startswith(("#", ";")):
            blocks.append(_Block([*comment, text], paths.get(number, "")))
            comment = []
        elif not text.lstrip().startswith(waivers.MARK):
            comment.append(text)
    return [*blocks, *([_Block(comment)] if comment else [])]
