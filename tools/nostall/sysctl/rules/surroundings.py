# SPDX-License-Identifier: GPL-2.0-only
"""Findings about what lies around the files: the live kernel, daemons and containers."""

from collections.abc import Iterator

from nostall.sysctl import keys, names, simulation, values
from nostall.sysctl.findings import Finding, about_file, about_key
from nostall.sysctl.host import COMMAND_LINE
from nostall.sysctl.prediction import Prediction
from nostall.sysctl.rules.memory import RMEM, TCP_MEM, WMEM
from nostall.text import quoted

_KEYS_NAMED = 6


def judge(prediction: Prediction) -> Iterator[Finding]:
    for message in _assumptions(prediction):
        yield about_file("assumption", None, message)
    if prediction.whole_host:
        yield from _owners(prediction)
        yield from _drift(prediction)
        yield from _containers(prediction)


def drifted(prediction: Prediction) -> dict[str, bool]:
    """For each key that the files set and that can be read, whether the live value differs."""
    now = prediction.host.live or {}
    return {
        path: not values.same(value, live)
        for path, value in prediction.boot.values.items()
        if (live := now.get(path)) is not None and values.UNKNOWN not in value.split()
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
    if not host.ram and {RMEM, WMEM, TCP_MEM} & prediction.boot.values.keys():
        yield "Buffers are not compared with that host's memory. Give it with --ram."
    if host.in_container:
        yield "The live values are this network namespace's. Run this on the host for the host's."


def _owners(prediction: Prediction) -> Iterator[Finding]:
    host = prediction.host
    for path, value in prediction.boot.values.items():
        if not (line := prediction.winner(path)):
            continue
        vendor = line.file in prediction.vendor_files
        if tuned := host.tuners.tuned.get(path):
            agree = values.same(value, tuned.value)
            reread = line.file.startswith(("/etc/", "/run/")) and line.file != COMMAND_LINE
            restored = host.tuners.tuned_reapplies and reread
            result = "TuneD then loads this file again, so it wins" if restored else "TuneD wins"
            message = (
                f"TuneD's profile {tuned.profile} sets {quoted(tuned.value)} after boot. "
                f"{'The two agree' if agree else result}. Keep the key in one place."
            )
            yield about_key("owned-by-tuned", line, path, message, mild=agree or restored or vendor)
        if host.tuners.bpftune and (key := keys.lookup(path)) and key.bpftune:
            message = (
                "bpftune changes this key as the host runs, so the line gives only its first "
                "value. Delete the line, or turn off that tuner."
            )
            yield about_key("owned-by-bpftune", line, path, message, mild=vendor)


def _drift(prediction: Prediction) -> Iterator[Finding]:
    now = prediction.host.live or {}
    for path, differs in drifted(prediction).items():
        if differs and (line := prediction.winner(path)):
            message = (
                f"It is {quoted(now[path] or '')} now, and {quoted(prediction.boot.values[path])} "
                "after the next boot. Load the file, or change it to match."
            )
            yield about_key("drift", line, path, message)


def _containers(prediction: Prediction) -> Iterator[Finding]:
    host, boot = prediction.host, prediction.boot
    lost = [
        names.dotted(path)
        for path, value in boot.values.items()
        if (key := keys.lookup(path, host.version))
        and not keys.reached(host.version, key.inert)
        and (line := prediction.winner(path))
        and line.file not in prediction.vendor_files
        and simulation.in_container(path, boot, host) not in (None, value)
    ]
    if lost:
        more = f" and {len(lost) - _KEYS_NAMED} more" if len(lost) > _KEYS_NAMED else ""
        message = (
            f"A new container gets the kernel's default for {', '.join(lost[:_KEYS_NAMED])}{more}. "
            "If it needs your values, see `nostall sysctl export`."
        )
        yield about_file("not-in-containers", None, message)
