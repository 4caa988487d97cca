# SPDX-License-Identifier: GPL-2.0-only
"""Putting patches into the text of files, and taking them out, by trial."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from nostall.errors import CheckFailedError
from nostall.kernel.patchset import Hook, Patch, Variant

# By path in the tree. A file that does not exist has no entry.
Files = Mapping[str, str]


class DoesNotFitError(CheckFailedError):
    def __init__(self, misfits: Sequence[str]) -> None:
        self.misfits = misfits
        super().__init__("\n".join(misfits))


def places(text: str, lines: str) -> list[int]:
    """Each offset at which `text` has these whole lines."""
    found, wanted = [0] if text.startswith(lines) else [], f"\n{lines}"
    at = text.find(wanted)
    while at >= 0:
        found.append(at + 1)
        at = text.find(wanted, at + 1)
    return found


def winner(hook: Hook, text: str) -> Variant | None:
    return next((each for each in hook.variants if len(places(text, each.old)) == 1), None)


def hooked(hook: Hook, text: str) -> str | None:
    """None if no variant fits."""
    if not (variant := winner(hook, text)):
        return None
    (at,) = places(text, variant.old)
    return text[:at] + variant.new + text[at + len(variant.old) :]


def apply(patches: Sequence[Patch], files: Files) -> dict[str, str]:
    """It goes on after a misfit, so that the error names them all."""
    result, misfits = dict(files), []
    for patch in patches:
        misfits += [
            f"{patch.name}: {path} exists already" for path in patch.files if path in result
        ]
        result.update(patch.files)
        for hook in patch.hooks:
            if hook.path not in result:
                misfits.append(f"{patch.name}: there is no {hook.path}")
            elif (text := hooked(hook, result[hook.path])) is None:
                misfits.append(f"{patch.name}: {hook.path}: {_why_not(hook, result[hook.path])}")
            else:
                result[hook.path] = text
    if misfits:
        raise DoesNotFitError(list(dict.fromkeys(misfits)))
    return result


def _why_not(hook: Hook, text: str) -> str:
    most = max(len(places(text, variant.old)) for variant in hook.variants)
    return f'the hook "{hook.name}" finds {f"{most} places, not one" if most else "no place"}'


def origins(patches: Sequence[Patch], files: Files) -> dict[str, set[str]] | None:
    """What each file can have held before the patches. None unless all of them are in.

    A file has several origins if variants turn different texts into the same one.
    """
    possible = {path: {text} for path, text in files.items()}
    for patch in reversed(patches):
        for hook in reversed(patch.hooks):
            texts = possible.get(hook.path, ())
            possible[hook.path] = {before for text in texts for before in _unhooked(hook, text)}
            if not possible[hook.path]:
                return None
        if any(text not in possible.pop(path, ()) for path, text in patch.files.items()):
            return None
    return possible


def _unhooked(hook: Hook, text: str) -> set[str]:
    guesses = {
        text[:at] + variant.old + text[at + len(variant.new) :]
        for variant in hook.variants
        for at in places(text, variant.new)
    }
    found = {guess for guess in guesses if hooked(hook, guess) == text}
    # A variant that does nothing often fits beside the edit of one that did something.
    return (found - {text}) or found


def traces(patches: Sequence[Patch], files: Files, words: Sequence[str]) -> list[str]:
    """The files that hold something which only these patches put there.

    A kernel can make a small edit of ours by itself, so an edit counts only with one of `words`.
    """
    found = {path for patch in patches for path in patch.files if path in files}
    for hook in (hook for patch in patches for hook in patch.hooks if hook.path in files):
        for variant in hook.variants:
            added = variant.text("+").lower()
            if any(word in added for word in words) and places(files[hook.path], variant.new):
                found.add(hook.path)
    return sorted(found)
