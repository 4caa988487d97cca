# SPDX-License-Identifier: GPL-2.0-only
"""Findings about what lies around the files: the live kernel, and containers."""

from collections.abc import Iterator

from nostall.sysctl import keys
from nostall.sysctl.audit.findings import Finding, about_file, about_key
from nostall.sysctl.audit.rules.memory import RMEM, TCP_MEM, WMEM
from nostall.sysctl.audit.rules.reserves import HUGE_PAGES, MIN_FREE
from nostall.sysctl.keys import names, values
from nostall.sysctl.predict import simulation
from nostall.sysctl.predict.prediction import Prediction
from nostall.text import quoted, some_of

_KEYS_NAMED = 6


def judge(prediction: Prediction) -> Iterator[Finding]:
    if prediction.host.not_a_root:
        yield about_file("not-a-root", None, prediction.host.not_a_root)
    for message in _assumptions(prediction):
        yield about_file("assumption", None, message)
    if prediction.whole_host:
        yield from _drift(prediction)
        yield from _containers(prediction)


def drifted(prediction: Prediction) -> dict[str, bool]:
    """For each key that the files set and that can be read, whether the live value differs."""
    now = prediction.host.live or {}
    return {
        path: not values.same(value, live)
        for path, value in prediction.settled.values.items()
        if path in prediction.plan.lines
        and (live := now.get(path)) is not None
        and values.UNKNOWN not in value.split()
    }


def _assumptions(prediction: Prediction) -> Iterator[str]:
    host = prediction.host
    series = keys.show_version(host.version)
    if host.version_assumed:
        yield f"No kernel is installed there, so Linux {series} is assumed. Name it with --kernel."
    if not keys.OLDEST <= host.version <= keys.NEWEST:
        yield (
            f"What is known of keys comes from Linux {keys.show_version(keys.OLDEST)} to "
            f"{keys.show_version(keys.NEWEST)}, so ranges and defaults may differ on {series}. "
            "Confirm a finding before you act on it."
        )
    if host.backports and not host.running:
        yield (
            "EL's kernels take keys from newer series, so any such key is taken to be there. "
            "Run `nostall sysctl audit` on the booted host to be sure."
        )
    sized = {RMEM, WMEM, TCP_MEM, HUGE_PAGES, MIN_FREE}
    if not host.ram and sized & prediction.boot.values.keys():
        yield "Buffers and reserves are not compared with that host's memory. Give it with --ram."
    if host.in_container:
        yield "The live values are this network namespace's. Run this on the host for the host's."


def _drift(prediction: Prediction) -> Iterator[Finding]:
    now = prediction.host.live or {}
    for path, differs in drifted(prediction).items():
        if differs and (line := prediction.winner(path)):
            message = (
                f"It is {quoted(now[path] or '')} now, and "
                f"{quoted(prediction.settled.values[path])} after the next boot. Load the file, or "
                "change it to match."
            )
            yield about_key("drift", line, path, message)


def _containers(prediction: Prediction) -> Iterator[Finding]:
    host, boot = prediction.host, prediction.settled
    lost = [
        names.dotted(path)
        for path, value in boot.values.items()
        if (key := host.key(path))
        and not keys.reached(host.version, key.inert)
        and (line := prediction.winner(path))
        and line.file not in prediction.vendor_files
        and simulation.in_container(path, boot, host) not in (None, value)
    ]
    if lost:
        message = (
            f"A new container gets the kernel's default for {some_of(lost, _KEYS_NAMED)}. "
            "If it needs your values, see `nostall sysctl export`."
        )
        yield about_file("not-in-containers", None, message)
