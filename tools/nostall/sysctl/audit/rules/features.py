# SPDX-License-Identifier: GPL-2.0-only
"""Findings about parts of TCP that are turned off. test_sysctl_harm.py shows each."""

from __future__ import annotations

from collections.abc import Iterator

from nostall.sysctl.audit.findings import Finding, about_key
from nostall.sysctl.audit.rules.limits import rate_at_100_ms
from nostall.sysctl.audit.rules.memory import RMEM
from nostall.sysctl.predict.prediction import Prediction
from nostall.units import show_bytes

UNSCALED_WINDOW = 65535
# Whoever starts each socket at this size has chosen fixed buffers.
FIXED_ON_PURPOSE = 1 << 20


def judge(prediction: Prediction) -> Iterator[Finding]:
    for name, explain in _FEATURES.items():
        path = f"net/ipv4/{name}"
        line = prediction.decider(path)
        if line and prediction.settled.values.get(path) == "0" and (said := explain(prediction)):
            message, mild = said
            mild = mild or not prediction.is_local(line)
            yield about_key("tcp-feature-off", line, path, message, mild=mild)


def _window_scaling(_: Prediction) -> tuple[str, bool]:
    return (
        "Without window scaling no window exceeds 64 KiB, in either direction and whatever the "
        f"buffers are: {rate_at_100_ms(UNSCALED_WINDOW)}. Delete the line."
    ), False


def _autotuning(prediction: Prediction) -> tuple[str, bool] | None:
    # The maximum can depend on the RAM, and so be unknown.
    _, initial, most = prediction.fields(RMEM)
    start = int(initial) if initial.isdigit() else 0
    if not start or start >= FIXED_ON_PURPOSE or (most.isdigit() and int(most) <= 2 * start):
        return None
    return (
        f"Without autotuning, a connection whose reader keeps up stays at the {show_bytes(start)} "
        f"that it starts with, whatever the maximum in net.ipv4.tcp_rmem: "
        f"{rate_at_100_ms(start)}. Delete the line."
    ), False


def _sack(_: Prediction) -> tuple[str, bool]:
    return (
        "Without SACK a sender learns of only one lost segment in each round trip, so a burst of "
        "losses stalls a connection. Delete the line."
    ), False


def _timestamps(prediction: Prediction) -> tuple[str, bool] | None:
    if prediction.settled.values.get("net/ipv4/tcp_tw_reuse") != "1":
        return None
    return (
        "net.ipv4.tcp_tw_reuse needs timestamps, so each closed connection still holds its port "
        "for a minute, and a busy client runs out of ports. Delete this line, or that one."
    ), False


def _syncookies(_: Prediction) -> tuple[str, bool]:
    return (
        "Without SYN cookies, a listener whose queue is full of half-open connections, as in a SYN "
        "flood, answers no new client. Delete the line, unless floods are stopped elsewhere."
    ), True


_FEATURES = {
    "tcp_window_scaling": _window_scaling,
    "tcp_moderate_rcvbuf": _autotuning,
    "tcp_sack": _sack,
    "tcp_timestamps": _timestamps,
    "tcp_syncookies": _syncookies,
}
