# SPDX-License-Identifier: GPL-2.0-only
"""All that `nostall crypt status` knows of one volume."""

from __future__ import annotations

from dataclasses import dataclass

from nostall.crypt import drivers, header, mapper, persist
from nostall.crypt.devices import Device
from nostall.crypt.table import NO_WORKQUEUE
from nostall.errors import NostallError


@dataclass(frozen=True)
class Volume:
    name: str  # safe to show
    kind: str | None
    cipher: str
    driver: str | None
    sector_bytes: int
    options: tuple[str, ...]
    rotational: bool
    force_inline: bool | None  # None on a kernel without the patch
    refusal: str | None
    persistent: bool
    paths: dict[str, int]
    # Read only on a kernel without the patch: no other advice needs to wake the disk.
    stored_flags: tuple[str, ...] | None = None
    driver_priority: int | None = None

    @property
    def mode(self) -> str:
        if self.force_inline:
            return "force_inline"
        return " ".join(flag for flag in NO_WORKQUEUE if flag in self.options) or "workqueues"


def status_of(device: Device) -> mapper.InlineStatus:
    if status := mapper.inline_status(device.name):
        return status
    raise NostallError(f"{device.label} is no longer a dm-crypt volume: open it again")


def describe(device: Device) -> Volume:
    status, table = status_of(device), mapper.keyless_table(device.name)
    facts = {} if status.on is None else mapper.query_inline(device.name, status.first_sector)
    registered = drivers.registered()
    driver = facts.get("driver") or drivers.likeliest(table.algorithm, registered)
    return Volume(
        name=device.label,
        kind=device.kind,
        cipher=table.cipher,
        driver=driver,
        sector_bytes=table.sector_bytes,
        options=table.options,
        rotational=(device.sysfs / "queue/rotational").read_text().strip() == "1",
        force_inline=status.on,
        refusal=facts.get("refusal"),
        persistent=persist.rule_path(device).exists(),
        paths=status.paths,
        stored_flags=header.stored_flags(device) if status.on is None else None,
        driver_priority=drivers.priority(driver, registered),
    )
