# SPDX-License-Identifier: GPL-2.0-only
"""The two kinds of change that can be tried: sysctls, and force_inline on a volume."""

from __future__ import annotations

import os
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Protocol

from nostall import advice, process
from nostall.crypt import devices, mapper, persist, switch
from nostall.errors import NostallError
from nostall.proc import disks
from nostall.progress import say
from nostall.sysctl.change import applying, snapshots, transaction
from nostall.sysctl.change.snapshots import Snapshot
from nostall.sysctl.files.sources import File
from nostall.sysctl.host import live
from nostall.sysctl.host.facts import Target
from nostall.sysctl.keys import names, values
from nostall.text import printable, quoted
from nostall.trial import caveats, meters
from nostall.trial.caveats import Evidence
from nostall.trial.keeper import Switchable

_NO_METRICS = "net/ipv4/tcp_no_metrics_save"
_ABOUT_METRICS = "net.ipv4.tcp_no_*metrics_save"
TIME_WAIT_SECONDS = 65


class Change(Switchable, Protocol):
    """Made under the lock that `apply` takes. Making one changes nothing."""

    lines: list[str]
    notes: list[str]
    evidence: Mapping[str, Evidence]

    def settle(self) -> None:
        """Before a run: clear what the last one left that would favour either side."""

    def check(self, on: bool) -> None:
        """After a run: raise if something else has switched it."""

    def counters(self) -> Mapping[str, int]: ...

    def keep(self) -> str:
        """Make it last, and say how to take it back."""


class Sysctls:
    def __init__(self, files: Sequence[File], store: Path, *, force: bool) -> None:
        self._files, self._store, self._force, self._target = files, store, force, Target()
        self._change = change = applying.prepare(files, self._target, force=force)
        self._values = {
            names.dotted(path): (change.before[path], new)
            for path, new in change.after.items()
            if not values.same(new, change.before[path])
        }
        if not self._values:
            raise NostallError("those values are in force already: name others")
        self.lines = [printable(f"{k}: {old} -> {new}") for k, (old, new) in self._values.items()]
        self.notes = list(caveats.acting_late(self._values))
        self.evidence: Mapping[str, Evidence] = caveats.evidence_for(self._values)
        self.findings = change.findings
        # With the cache of TCP metrics frozen, every run starts from the same one.
        freezes = self._touches("net.*") and not self._touches(_ABOUT_METRICS)
        self._frozen = {_NO_METRICS: live.read(_NO_METRICS)} if freezes else {}
        self._saved = {**change.before, **self._frozen}
        self._time_wait = meters.sockets_in_time_wait()

    def _touches(self, patterns: str) -> bool:
        return any(caveats.is_among(key, patterns) for key in self._values)

    def begin(self) -> None:
        """Should both of our processes be killed, the next apply, undo or try finds this."""
        now = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime())
        snapshots.save_pending(self._store, Snapshot(now, [], self._saved, command="try"))

    def switch(self, on: bool) -> None:
        if on:
            transaction.set_values(self._change)
        elif failures := transaction.restore_values(self._change.before):
            raise NostallError(f"could not restore {', '.join(failures)}")
        for path in self._frozen:
            live.write(path, "1")

    def end(self) -> None:
        if (last := snapshots.newest(self._store)) and snapshots.is_pending(last):
            # First of all, since restore() waits for a disk that the load may have left busy.
            transaction.restore_values(self._saved)
            transaction.restore(last, self._target)

    def settle(self) -> None:
        if self._touches("vm.*"):
            os.sync()
        if self._touches(_ABOUT_METRICS):
            process.run("ip", "tcp_metrics", "flush", "all")
        if self._touches(caveats.PORT_KEYS):
            self._wait_for_ports()

    def _wait_for_ports(self) -> None:
        """A hundredth of the default range is too few to matter."""
        deadline = time.monotonic() + TIME_WAIT_SECONDS
        while meters.sockets_in_time_wait() > self._time_wait + 282 and time.monotonic() < deadline:
            time.sleep(1)

    def check(self, on: bool) -> None:
        for key, both in self._values.items():
            if not values.same(both[on], found := live.read(names.to_path(key))):
                raise NostallError(
                    f"something else set {printable(key)} to {quoted(found)} during a run: stop "
                    "whatever tunes it, and run this again"
                )

    def counters(self) -> Mapping[str, int]:
        return {}

    def keep(self) -> str:
        change = applying.prepare(self._files, self._target, force=self._force)
        transaction.commit(change, self._target, self._store)
        return f"Applied. {self._target.command('undo')} takes it back."


class Inline:
    def __init__(self, name: str, *, to_keep: bool) -> None:
        self._device = devices.find(name)
        # Whatever would stop --keep is better known now.
        self._status = switch.plan(self._device, True, to_keep).status
        if self._status.on:
            raise NostallError(
                f"force_inline is on already: run `{self.command('off')}`, and then this again"
            )
        self.lines = [printable(f"{self._device.name}: force_inline off -> on")]
        self.notes: list[str] = []
        lack = "no request of the volume was small enough for it, or there was none"
        self.evidence: Mapping[str, Evidence] = {
            "force_inline": Evidence(["force_inline.inline", "force_inline.softirq"], lack)
        }

    def command(self, *words: str) -> str:
        return advice.as_this_user(advice.nostall("crypt", "inline", self._device.name, *words))

    def begin(self) -> None:
        """The mode was off, and ends with the volume, so there is nothing to save."""

    def switch(self, on: bool) -> None:
        mapper.set_inline(self._device.name, on, self._status.first_sector)

    def end(self) -> None:
        if self._device.sysfs.exists():
            self.switch(False)

    def settle(self) -> None:
        os.sync()

    def check(self, on: bool) -> None:
        status = mapper.inline_status(self._device.name)
        if not status or status.on != on:
            raise NostallError(
                "something else switched force_inline during a run: stop that, and run this again"
            )

    def counters(self) -> Mapping[str, int]:
        paths = mapper.path_counts(self._device.name)
        done = disks.totals()[self._device.sysfs.name]
        return {
            **{f"force_inline.{path}": count for path, count in paths.items()},
            "VolumeRequests": done.reads + done.writes,
            "VolumeMilliseconds": done.waited_ms,
        }

    def keep(self) -> str:
        switch.carry_out(switch.plan(self._device, True, True))
        if not persist.tell_udev(self._device):
            say("udev is not running: the rule works only once it is.")
        return f"force_inline is on for good. `{self.command('off', '--persist')}` takes it back."
