# SPDX-License-Identifier: GPL-2.0-only
"""A result file that grows as its runs finish, and that an interrupted run continues."""

import copy
import threading
from dataclasses import asdict, replace
from pathlib import Path

from nostall.errors import NostallError
from nostall_bench import result
from nostall_bench.result import Result
from nostall_bench.run import measuring
from nostall_bench.tcp.settings import TcpSettings

# Runs that differ in one of these do not belong in one table.
SAME_MACHINE = ("kernel", "kernel_build", "cpu", "cpus", "clock", "accelerator", "flavour", "build")


class Journal:
    """`remaining` is what is still to run. Only TCP cells are kept from an earlier file."""

    def __init__(self, path: Path, settings: measuring.Settings, label: str = "") -> None:
        self._label = label
        self.path = result.prepare_path(path)
        self.remaining = settings
        self._settings = asdict(settings)
        self._whole: Result | None = None
        self._lock = threading.Lock()
        if isinstance(settings, TcpSettings) and path.exists() and path.stat().st_size:
            self._resume(settings)

    def _refusal(self, reason: str) -> NostallError:
        return NostallError(f"cannot continue {self.path}, as {reason}: give --out a new file")

    def _resume(self, settings: TcpSettings) -> None:
        self._whole = result.load(self.path)
        try:
            planned = TcpSettings.from_json(**self._whole["settings"]).cells
            done = TcpSettings.from_json([run["cell"] for run in self._whole["runs"]]).cells
        except (LookupError, TypeError):
            raise self._refusal("it is not a TCP result of this release") from None
        earlier = {cell.row.name: (cell.row, cell.limit) for cell in done}
        for cell in settings.cells:
            if earlier.get(cell.row.name) not in (None, (cell.row, cell.limit)):
                raise self._refusal(f"its row {cell.row.name} had other settings")
        self.remaining = replace(settings, cells=[c for c in settings.cells if c not in done])
        names = {cell.name: cell for cell in (*planned, *settings.cells)}
        self._settings = asdict(TcpSettings(list(names.values())))

    def add(self, part: Result) -> None:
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
            if self._whole["runs"] or self._whole["skipped"]:
                result.save(self._whole, self.path)
