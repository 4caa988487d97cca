# SPDX-License-Identifier: GPL-2.0-only
"""Turning force_inline on or off: first a plan, which changes nothing, then carrying it out."""

from __future__ import annotations

import contextlib
from dataclasses import dataclass

from nostall.crypt import advice, mapper, persist, volume
from nostall.crypt.devices import Device
from nostall.errors import NostallError
from nostall.files import write_atomically


@dataclass(frozen=True)
class Plan:
    device: Device
    status: mapper.InlineStatus
    on: bool
    old_rule: bytes | None
    new_rule: bytes | None

    @property
    def patched(self) -> bool:
        return self.status.on is not None


def _unpatched(device: Device) -> NostallError:
    described = volume.describe(device)
    text = "this kernel's dm-crypt has no force_inline patch, so nothing was changed."
    if advice.has_upstream_flags(described):
        return NostallError(f"{text} {device.label} has upstream's flags, the best it can do.")
    if advice.iv_can_sleep(described):
        return NostallError(f"{text} {described.cipher} can sleep, so keep the queues.")
    offer = advice.upstream_flags(described)
    return NostallError(f"{text} {offer.text}" + (f"\n  {offer.command}" if offer.command else ""))


def plan(device: Device, on: bool, persistent: bool) -> Plan:
    status = volume.status_of(device)
    if on and status.on is None:
        raise _unpatched(device)
    if on and (refusal := mapper.query_inline(device.name, status.first_sector).get("refusal")):
        raise NostallError(f"{device.label}: {refusal}. Keep the queues, or change the cipher.")
    path = persist.rule_path(device)
    old_rule = new_rule = path.read_bytes() if path.exists() else None
    if persistent:
        new_rule = persist.new_rule(device).encode() if on else None
    return Plan(device, status, on, old_rule, new_rule)


def _store_rule(device: Device, rule: bytes | None) -> None:
    path = persist.rule_path(device)
    try:
        if rule is None:
            path.unlink(missing_ok=True)
        else:
            write_atomically(path, rule)
    except OSError as error:
        raise NostallError(
            f"cannot change {path} ({error.strerror}), so the mode is as it was: "
            "make that folder writable, or leave out --persist"
        ) from None


def carry_out(plan: Plan) -> None:
    """Change both the rule and the mode, or neither."""
    if plan.new_rule and not plan.on:
        # The rule fires once for each opening. If that is still to come, it would undo this.
        persist.tell_udev(plan.device)
    with contextlib.ExitStack() as undo:
        if plan.new_rule != plan.old_rule:
            _store_rule(plan.device, plan.new_rule)
            undo.callback(_store_rule, plan.device, plan.old_rule)
        if plan.patched:
            mapper.set_inline(plan.device.name, plan.on, plan.status.first_sector)
        undo.pop_all()
