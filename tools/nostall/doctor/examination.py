# SPDX-License-Identifier: GPL-2.0-only
"""Asking each part in turn. One that cannot be read does not cost the others."""

from __future__ import annotations

from collections.abc import Callable

from nostall.doctor import findings, network, settings, volumes
from nostall.doctor.checks.tcp_host import PatchVerdict
from nostall.doctor.findings import Part
from nostall.errors import NostallError
from nostall.flows import remedies, tunables
from nostall.sysctl.files.sources import File


def examine(seconds: float, waivers: File | None) -> Part:
    machine = remedies.this_machine(tunables.host_keys())
    return findings.combined(
        (
            _attempt("the network", "tcp", lambda: network.examine(seconds, machine)),
            _attempt("the sysctl files", None, lambda: settings.examine(waivers, machine)),
            _attempt("dm-crypt", "dm-crypt", lambda: volumes.examine(machine)),
        )
    )


def _attempt(subject: str, patch: str | None, examine_part: Callable[[], Part]) -> Part:
    try:
        return examine_part()
    except (NostallError, OSError) as error:
        patches = {patch: PatchVerdict("unknown", f"{subject} was not checked")} if patch else {}
        return Part(unchecked=[f"{subject}, since {error}"], patches=patches)
