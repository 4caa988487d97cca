# SPDX-License-Identifier: GPL-2.0-only
"""Carrying out a change, and taking it back. The caller holds the snapshots' lock."""

from __future__ import annotations

import contextlib
import hashlib
import time
from collections.abc import Iterator, Mapping
from pathlib import Path

from nostall import process
from nostall.errors import CheckFailedError, NostallError
from nostall.sysctl import keys
from nostall.sysctl.change import diffs, snapshots
from nostall.sysctl.change.changeset import Change, on_disk, path_of
from nostall.sysctl.change.snapshots import SavedFile, Snapshot
from nostall.sysctl.files import disk, fallback, sources
from nostall.sysctl.files.disk import Entry
from nostall.sysctl.files.root import Root
from nostall.sysctl.files.sources import LOCAL_FOLDER, VOLATILE_FOLDER
from nostall.sysctl.host import live
from nostall.sysctl.host.facts import LIMIT, Target
from nostall.sysctl.keys import names, values
from nostall.text import encode, printable, quoted

# Keys bound one another and reset one another, so one pass in any fixed order can fall short.
_RESTORE_PASSES = 4


def commit(change: Change, target: Target, store: Path, command: str = "apply") -> None:
    snapshot = Snapshot(
        time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime()),
        [SavedFile(file.name, file.before, _digest(file.after)) for file in change.files],
        change.before,
        _missing_folders(change, target.root),
        command,
    )
    saved = snapshots.save_pending(store, snapshot)
    try:
        for file in change.files:
            _write(on_disk(target.root, file.name), file.after)
        _renew_large_buffers(snapshot, target)
        set_values(change)
    except BaseException as error:
        reason = printable(str(error)) if isinstance(error, Exception) else "interrupted"
        try:
            restore(saved, target)
        except (NostallError, OSError) as second:
            raise NostallError(f"{reason}. Putting things back failed too: {second}") from None
        if isinstance(error, (NostallError, OSError)):
            failure = CheckFailedError if isinstance(error, CheckFailedError) else NostallError
            raise failure(f"{reason}. Everything was put back") from None
        raise
    snapshots.mark(saved, pending=False)


def _missing_folders(change: Change, root: Root) -> list[str]:
    folders = {str(each) for file in change.files for each in Path(path_of(file.name)).parents}
    return sorted(each for each in folders if not root.on_disk(each).exists())


def _renew_large_buffers(snapshot: Snapshot, target: Target) -> None:
    """Keep /run in step with the files, as the unit would at the next boot."""
    folders = {path_of(file.name).rpartition("/")[0] for file in snapshot.files}
    if target.image or LOCAL_FOLDER not in folders:
        return
    stale = any(n.endswith(fallback.VOLATILE_SUFFIX) for n in target.root.names_in(VOLATILE_FOLDER))
    if stale or target.root.has(fallback.ENABLED):
        process.run("sh", "-c", fallback.shipped(fallback.SCRIPT))


def _write(file: Path, entry: Entry | None) -> None:
    if entry:
        disk.make_folders(file.parent)
    disk.write(file, entry)


def set_values(change: Change) -> None:
    for line, path, text in change.steps:
        if values.same(text, current := live.read(path)):
            continue
        where = f"{line.place}: {names.dotted(path)}"
        key = keys.lookup(path)
        # Of a key that we do not know, only trying shows that its old value can be written.
        for value in (text,) if key and key.type != "other" else (current, text):
            try:
                live.write(path, value)
            except OSError as error:
                refusal = CheckFailedError if value is text else NostallError
                what = quoted(text) if value is text else "even its present value, as undo needs"
                raise refusal(f"{where} did not take {what}: {error.strerror}") from None
    for path, wanted in change.after.items():
        if not values.same(wanted, found := live.read(path)):
            raise CheckFailedError(
                f"{names.dotted(path)} reads back as {quoted(found)}, not {quoted(wanted)}"
            )


def edited_since(snapshot: Snapshot, target: Target) -> Iterator[str]:
    """The files whose present contents `restore` would lose."""
    for name, before, written in snapshot.files:
        now = disk.read(on_disk(target.root, name))
        if now and now != before and _digest(now) != written:
            yield path_of(name)


def describe_undo(snapshot: Snapshot, target: Target, *, in_full: bool = False) -> Iterator[str]:
    for name, before, _ in reversed(snapshot.files):
        file = on_disk(target.root, name)
        if not in_full:
            yield printable(f"{path_of(name)}: {'restored' if before else 'removed'}")
        elif (found := disk.read(file)) != before:
            yield from diffs.lines(path_of(name), found, before)
    old = {} if target.image else _old_values(snapshot, target)
    for path, now in live.read_all(old).items():
        if now != old[path]:
            yield printable(f"{names.dotted(path)}: {now} -> {old[path]}")


def _old_values(snapshot: Snapshot, target: Target) -> Mapping[str, str]:
    """Those of a patched boot can be too large for this one."""
    if not snapshot.values or live.read_all([LIMIT]):
        return snapshot.values
    contents = [file.content for file in sources.discover(target.root).systemd]
    contents += [file.before.content for file in snapshot.files if file.before]
    return {**snapshot.values} | {
        path: small
        for content in contents
        for path, large, small in fallback.buffers_in(content)
        if snapshot.values.get(path) == large
    }


def restore(saved: Path, target: Target) -> None:
    """Put back all that can be. The snapshot goes only once everything is back."""
    snapshot = snapshots.load(saved)
    saved = snapshots.mark(saved, pending=True)
    failures = [] if target.image else restore_values(_old_values(snapshot, target))
    for name, before, _ in reversed(snapshot.files):
        try:
            _write(on_disk(target.root, name), before)
        except OSError as error:
            failures.append(f"{path_of(name)} ({error.strerror})")
    for folder in reversed(snapshot.made_folders):
        with contextlib.suppress(OSError):  # others have put files there since
            target.root.on_disk(folder).rmdir()
    _renew_large_buffers(snapshot, target)
    if failures:
        raise NostallError(
            printable(
                f"could not restore {', '.join(failures)}. Remove the cause and run "
                f"{target.command('undo')}, or delete {saved} to leave it so"
            )
        )
    snapshots.discard(saved)


def restore_values(saved: Mapping[str, str]) -> list[str]:
    def differing() -> list[str]:
        now = live.read_all(saved)  # a key that has gone, with its interface, needs nothing
        return sorted((path for path in now if now[path] != saved[path]), key=restore_order)

    for _ in range(_RESTORE_PASSES):
        for path in differing():
            with contextlib.suppress(OSError):
                if live.read(path) != saved[path]:
                    _put_back(path, saved)
    return [f"{names.dotted(path)} to {quoted(saved[path])}" for path in differing()]


def _put_back(path: str, saved: Mapping[str, str]) -> None:
    try:
        live.write(path, saved[path])
    except OSError:
        # vm.dirty_bytes refuses 0, and gets there only when vm.dirty_ratio changes.
        for name, effect in (keys.lookup(path) or keys.Key()).effects.items():
            if effect == saved[path] == "0" == saved.get(partner := names.to_path(name)):
                live.write(partner, "1")
                live.write(partner, "0")


def restore_order(path: str) -> tuple[bool, bool, bool]:
    """Keys that change others come before those others, and the limit outlasts the buffers."""
    key = keys.lookup(path)
    return path == LIMIT, bool(keys.interface_of(path)), not (key and (key.effects or key.coupled))


def _digest(entry: Entry) -> str:
    content = entry.content if entry.link is None else b"\0link " + encode(entry.link)
    return hashlib.sha256(content).hexdigest()
