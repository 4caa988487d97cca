# SPDX-License-Identifier: GPL-2.0-only
"""What would make a volume faster."""

from __future__ import annotations

import re
import shlex
from collections.abc import Iterator
from dataclasses import dataclass

from nostall import advice
from nostall.crypt import persist
from nostall.crypt.table import NO_WORKQUEUE
from nostall.crypt.volume import Volume

# `cryptsetup refresh` drops each of these that it is not given again.
CRYPTSETUP_FLAGS = {"allow_discards": "--allow-discards"} | {
    option: f"--perf-{option}"
    for option in ("same_cpu_crypt", "submit_from_crypt_cpus", "high_priority", *NO_WORKQUEUE)
}
# Each table option's name in a LUKS2 header.
_STORED_AS = {option: option.replace("_", "-") for option in CRYPTSETUP_FLAGS} | {
    "high_priority": "high_priority"
}
_NO_JOURNAL = "no-journal"  # of the dm-integrity device below, so not among the options
# xts-aes-lib has this priority where it takes one block at a time. A kernel raises it where the
# library has the CPU's XTS code, as Linux 7.4 does on x86.
_GENERIC_LIBRARY_PRIORITY = 110
_LUKS = ("LUKS1", "LUKS2")


@dataclass(frozen=True)
class Advice:
    code: str
    text: str
    command: str | None = None
    # Where the gain depends on the load: a command that measures it, with COMMAND to fill in.
    trial: str | None = None


def _operand(volume: Volume) -> list[str]:
    """The name, kept from being read as an option."""
    return ["--"] * volume.name.startswith("-") + [volume.name]


def _turn_on(volume: Volume, *, lasting: bool) -> str:
    words = [*_operand(volume), "on"]
    if lasting:
        words.insert(0 if words[0] == "--" else len(words), "--persist")
    return advice.nostall("crypt", "inline", *words)


def refresh_command(volume: Volume, *added: str, persistent: bool = False) -> str | None:
    if volume.kind not in _LUKS:
        return None
    wanted = (*volume.options, *added)
    flags = [flag for option, flag in CRYPTSETUP_FLAGS.items() if option in wanted]
    if persistent:
        flags += ["--integrity-no-journal"] * (_NO_JOURNAL in (volume.stored_flags or ()))
        flags.append("--persistent")
    return shlex.join(["cryptsetup", "refresh", *flags, *_operand(volume)])


def _header_agrees(volume: Volume) -> bool:
    """`--persistent` replaces the header's flags with those in use, so they must be the same."""
    if volume.kind != "LUKS2" or volume.stored_flags is None:
        return False
    in_use = {_STORED_AS[option] for option in volume.options if option in _STORED_AS}
    return in_use ^ set(volume.stored_flags) <= {_NO_JOURNAL, *map(_STORED_AS.get, NO_WORKQUEUE)}


def has_upstream_flags(volume: Volume) -> bool:
    return set(NO_WORKQUEUE) <= set(volume.options)


def iv_can_sleep(volume: Volume) -> bool:
    """Upstream's flags would run these in a softirq all the same."""
    return volume.cipher.endswith(("-eboiv", "-elephant"))


def upstream_flags(volume: Volume) -> Advice:
    text = "Upstream's flags skip the queues, and need no patch."
    if not (persistent := _header_agrees(volume)):
        text += " For each opening, add no-read-workqueue,no-write-workqueue to /etc/crypttab."
    return Advice(
        "upstream-flags", text, refresh_command(volume, *NO_WORKQUEUE, persistent=persistent)
    )


def _on_queues(volume: Volume) -> Iterator[Advice]:
    can_last = volume.kind in _LUKS or persist.can_match(volume.name)
    turn_on = _turn_on(volume, lasting=can_last)
    trial = advice.nostall("try", "--inline", volume.name, "--", "COMMAND")
    if volume.force_inline:
        if "force_inline" in volume.options:
            text = "cryptsetup cannot manage this table. Reopen the volume and use the switch."
            yield Advice("table-option", text, turn_on)
        elif not volume.persistent:
            text = "The mode ends when the volume is closed."
            if not can_last:
                text += " To keep it, open the volume under a name of letters, digits and dashes."
            yield Advice("not-persistent", text, turn_on if can_last else None)
    elif volume.refusal:
        yield Advice("refused", f"{volume.refusal}. Keep the queues.")
    elif volume.rotational:
        text = "The disk says that it rotates. If so, keep the queues: they sort its writes."
        yield Advice("rotational", text, trial=None if volume.force_inline is None else trial)
    elif volume.force_inline is None:
        if not has_upstream_flags(volume) and not iv_can_sleep(volume):
            yield upstream_flags(volume)
    elif volume.sector_bytes < 4096 or not has_upstream_flags(volume):
        yield Advice("force-inline", "Skip the queues for small requests.", turn_on, trial)


def _takes_one_block_at_a_time(volume: Volume) -> bool:
    if volume.driver == "xts-aes-lib":
        return (volume.driver_priority or 0) <= _GENERIC_LIBRARY_PRIORITY
    # xts(...) is the generic template, which does so even over aes-aesni.
    return bool(re.search(r"xts\((ecb\()?aes-", volume.driver or ""))


def _on_cipher(volume: Volume, cpu_has_aes: bool | None) -> Iterator[Advice]:
    uses_aes = bool(re.search(r"\baes\b", volume.cipher)) and "adiantum" not in volume.cipher
    reencrypt = "After a backup, `cryptsetup reencrypt` can change the cipher."
    if cpu_has_aes is False and uses_aes:
        text = f"This CPU has no AES instructions, so Adiantum is faster. {reencrypt}"
        yield Advice("cipher", text)
    elif cpu_has_aes and not (uses_aes and re.search("xts|gcm", volume.cipher)):
        yield Advice("cipher", f"aes-xts-plain64 uses this CPU's AES best. {reencrypt}")
    elif cpu_has_aes and _takes_one_block_at_a_time(volume):
        text = (
            "The volume was opened without the CPU's XTS driver. Load that (aesni-intel on x86), "
            "add it to the initramfs, and refresh or reopen the volume."
        )
        yield Advice("driver", text, refresh_command(volume))


def advise(volume: Volume, cpu_has_aes: bool | None) -> list[Advice]:
    advice = [*_on_cipher(volume, cpu_has_aes), *_on_queues(volume)]
    if volume.sector_bytes < 4096 and volume.kind in _LUKS:
        text = (
            "4096-byte sectors need fewer cipher calls, on any kernel. They need LUKS2, a file "
            "system that can use them, and a backup before `cryptsetup reencrypt --sector-size`."
        )
        advice.append(Advice("sector-size", text))
    return advice
