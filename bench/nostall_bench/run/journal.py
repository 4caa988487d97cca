# SPDX-License-Identifier: GPL-2.0-only
"""A result file that grows as its runs finish, and that an interrupted run continues."""

import copy
import threading
from collections.abc import Callable
from dataclasses import asdict
from pathlib import Path

from nostall import paths
from nostall.errors import NostallError
from nostall.text import printable
from nostall_bench import harness, result
from nostall_bench.harness import CannotContinueError, Settings
from nostall_bench.records import AnyResult

# Runs that differ in one of these do not belong in one table.
SAME_MACHINE = ("kernel", "kernel_build", "cpu", "cpus", "clock", "accelerator", "flavour", "build")


class Journal:
    """`remaining` is what is still to run.

    A pipe or a device cannot be rewritten, so it gets all that there is when the journal closes.
    """

    def __init__(self, path: Path, settings: Settings, label: str = "") -> None:
        self._label = label
        self.path = result.prepare_path(path)
        self._streamed = paths.is_stream(path)
        self.remaining = settings
        self._settings = asdict(settings)
        self._whole: AnyResult | None = None
        self._lock = threading.Lock()
        resume = harness.of(settings).resume
        self.can_be_continued = bool(resume) and not self._streamed
        if resume and not self._streamed and path.exists() and path.stat().st_size:
            self._resume(resume)

    def _refusal(self, reason: str) -> NostallError:
        return NostallError(
            printable(f"cannot continue {self.path}, as {reason}: give --out a new file")
        )

    def _resume(self, resume: Callable[[Settings, AnyResult], tuple[Settings, Settings]]) -> None:
        self._whole = result.load(self.path)
        if self._whole["harness"] != self.remaining.harness:
            raise self._refusal(f"it is not a {self.remaining.harness} result")
        try:
            self.remaining, whole = resume(self.remaining, self._whole)
        except CannotContinueError as reason:
            raise self._refusal(str(reason)) from None
        self._settings = asdict(whole)

    def add(self, part: AnyResult) -> None:
        with self._lock:
            if self._whole is None:
                self._whole = copy.deepcopy(part)
            else:
                before, now = self._whole["environment"], part["environment"]
                if changed := [key for key in SAME_MACHINE if before.get(key) != now.get(key)]:
                    raise self._refusal(f"it was measured with another {changed[0]}")
                self._whole["runs"] += part["runs"]
                self._whole["skipped"] |= part["skipped"]
            self._whole["settings"] = self._settings
            if self._label:
                self._whole["environment"]["label"] = self._label
            if not self._streamed:
                self._save()

    def _save(self) -> None:
        if self._whole and (self._whole["runs"] or self._whole["skipped"]):
            result.save(self._whole, self.path)

    def close(self) -> None:
        if self._streamed:
            self._save()

    def as_saved(self) -> AnyResult:
        """What loading the file gives, also where it cannot be read back."""
        assert self._whole
        return result.parse(result.encode(self._whole), self.path)
