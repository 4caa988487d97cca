# SPDX-License-Identifier: GPL-2.0-only
"""Things that happen to volumes while they are in use."""

import contextlib
import time
from collections import Counter
from dataclasses import replace
from pathlib import Path

import pytest

import disks
from nostall.crypt import mapper
from nostall.crypt.table import NO_WORKQUEUE, XTSPROXY_CIPHER
from nostall.process import CommandError, run

# All three write the same bytes. The last one finishes later, as an accelerator does.
CIPHERS = ("aes-xts-plain64", XTSPROXY_CIPHER, "capi:cryptd(xts-aes-xtsproxy)-plain64")
OPTIONS = ((), (), ("force_inline",), NO_WORKQUEUE, ("same_cpu_crypt",))
SECOND_CPU = Path("/sys/devices/system/cpu/cpu1/online")


class Chaos:
    """`tables` maps each volume's name to its table. `totals` gathers moves and paths."""

    def __init__(self, tables, choose, allocations, totals: Counter):
        self.tables, self.choose, self.allocations, self.totals = (
            tables,
            choose,
            allocations,
            totals,
        )
        self.coming = []
        self.routes = Counter(mapper.xtsproxy_counts())

    @contextlib.contextmanager
    def routes_uncounted(self):
        """xtsproxy's counters go with the module, and its self-tests take both routes."""
        self.count_routes()
        try:
            yield
        finally:
            self.routes = Counter(mapper.xtsproxy_counts())

    def count_routes(self):
        self.totals.update(Counter(mapper.xtsproxy_counts()) - self.routes)

    def move(self):
        """Each kind has its turn before any comes again."""
        if not self.coming:
            self.coming = [self.switch, self.switch, self.suspend, self.reload, self.unplug_a_cpu]
            self.coming.append(self.try_to_unload)
            self.choose.shuffle(self.coming)
        self.allocations.fail(self.choose.choice([0, 5, 30]))
        move = self.coming.pop()
        move(self.choose.choice(list(self.tables)))
        self.totals[move.__name__] += 1
        time.sleep(self.choose.uniform(0, 0.3))

    def switch(self, name):
        mapper.set_inline(name, self.choose.random() < 0.75)

    def suspend(self, name):
        run("dmsetup", "suspend", *self.choose.choice([(), ("--nolockfs",)]), name)
        try:
            self.switch(name)
        finally:
            run("dmsetup", "resume", name)

    def reload(self, name):
        if self.choose.random() < 0.3:
            # Only for a moment: it queues each sector, which crawls on an emulated debug kernel.
            self.swap_table(name, CIPHERS[2])
        self.swap_table(name, self.choose.choice(CIPHERS[:2]))

    def swap_table(self, name, cipher):
        table = self.tables[name]
        options = table.options + self.choose.choice(OPTIONS)
        # Any kernel's setkey fails when allocations do.
        with self.allocations.paused(), self.routes_uncounted():
            line = replace(table, cipher=cipher, options=options).line()
            run("dmsetup", "load", name, stdin=line)
        self.count_paths(name)  # a new table counts from 0
        run("dmsetup", "resume", "--nolockfs", name)

    def unplug_a_cpu(self, _name):
        SECOND_CPU.write_text("0")
        time.sleep(self.choose.uniform(0, 0.3))
        SECOND_CPU.write_text("1")

    def try_to_unload(self, _name):
        with pytest.raises(CommandError, match="in use"):
            run("rmmod", "dm_crypt")
        # This works whenever no table names the cipher.
        with self.routes_uncounted(), contextlib.suppress(CommandError):
            run("rmmod", "xtsproxy")

    def end(self):
        self.allocations.fail(0)
        self.count_routes()
        for name in self.tables:
            self.count_paths(name)

    def count_paths(self, name):
        self.totals.update(mapper.path_counts(name) | disks.counted(name))
