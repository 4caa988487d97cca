# SPDX-License-Identifier: GPL-2.0-only
"""keys.toml and the catalogue, against the booted kernel."""

import contextlib
import os
from pathlib import Path

import pytest

import sysctl_trees
from booted import KERNEL
from nostall.sysctl import keys
from nostall.sysctl.host import facts, live
from nostall.sysctl.keys import spelling, values
from nostall.sysctl.predict import simulation
from scripted_peer import own_namespace
from sysctl_host import VERSION, blank_host, put_back, values_of


@pytest.fixture
def fresh():
    with blank_host() as before:
        yield before


def every_path():
    return [
        os.path.relpath(Path(folder, name), live.PROC_SYS)
        for folder, _, files in os.walk(live.PROC_SYS)
        for name in files
    ]


def test_every_core_and_tcp_key_is_known_and_none_is_called_removed():
    paths = every_path()
    ours = [path for path in paths if path.startswith(("net/core/", "net/ipv4/tcp_"))]
    # keys.toml follows 6.1 and later. The catalogue alone knows what was gone by then.
    gone = {"net/ipv4/tcp_rx_skb_cache", "net/ipv4/tcp_tx_skb_cache"} if KERNEL < (6, 1) else set()
    assert {path for path in ours if path not in keys.table(VERSION)} == gone
    assert all(keys.in_version(keys.lookup(path), VERSION) for path in gone)
    known = [path for path in paths if path in keys.table(VERSION)]
    assert [path for path in known if not keys.in_version(keys.lookup(path), VERSION)] == []


def test_the_catalogue_has_nearly_every_key_and_no_other_passes_for_a_misspelling():
    paths = every_path()
    unknown = [path for path in paths if not keys.lookup(path)]
    # A build can have options that Debian's lacks.
    assert len([path for path in unknown if not keys.is_elsewhere(path)]) < len(paths) / 100
    assert {path: meant for path in unknown if (meant := spelling.intended(path))} == {}


def test_the_defaults(fresh):
    found = {path: value for path, value in fresh.items() if not keys.interface_of(path)}
    booted = facts.read(facts.Target(), [])._replace(live=fresh)
    stated = {p: simulation.default(p, booted) for p in found if keys.lookup(p, VERSION).default}
    assert {p: (v, found[p]) for p, v in stated.items() if v != found[p]} == {}


@pytest.mark.long
def test_each_number_at_and_beyond_its_bounds(fresh):
    booted = facts.read(facts.Target(), [])
    context = values.Context(live.read, booted.hz, booted.algorithms.__getitem__, VERSION)
    wrong = {}
    for path in sysctl_trees.testable(fresh):
        key = booted.key(path)
        if key.type not in values.NUMBER_TYPES or keys.interface_of(path):
            continue
        low, high = values.bounds(key, booted.hz)
        for number in (low - 1, high + 1, *(() if path in sysctl_trees.SAFE else (low, high))):
            text, before = " ".join([str(number)] * key.fields), live.read(path)
            outcome = values.write(key, path, text, context)
            try:
                live.write(path, text)
                failed = False
            except OSError:
                failed = True
            if (failed, live.read(path)) != (bool(outcome.error), outcome.value or before):
                wrong[path, text] = (failed, live.read(path), outcome)
            partners = (name.replace(".", "/") for name in key.effects)
            put_back({each: fresh[each] for each in (path, *partners) if each in fresh})
    assert wrong == {}


def test_which_keys_a_container_has_for_itself(fresh):
    """Change each key on the host, and see what a new set of namespaces then reads."""
    for path in sysctl_trees.testable(fresh):
        key = keys.lookup(path, VERSION)
        if key.container != "shared" and not key.effects and (old := values.numbers(fresh[path])):
            for step in (1, -1):
                with contextlib.suppress(OSError):
                    live.write(path, " ".join(str(field + step) for field in old))
                    break
    changed = values_of(p for p in fresh if p.startswith("net/") and not keys.interface_of(p))
    with own_namespace():
        inside = live.read_all(changed)
        writable = {path for path in inside if live.is_writable(path)}
    wrong = {}
    for path, value in changed.items():
        key = keys.lookup(path, VERSION)
        if key.container == "shared":
            right = inside.get(path, value) == value and path not in writable
        elif key.container in ("copied", "devconf4"):
            right = path in writable and inside[path] == value
        else:
            right = path in writable and key.default in (None, inside[path])
        if not right:
            wrong[path] = (key.container, value, inside.get(path), path in writable)
    assert wrong == {}
