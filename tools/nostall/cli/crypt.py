# SPDX-License-Identifier: GPL-2.0-only
"""nostall crypt"""

from __future__ import annotations

import textwrap
from dataclasses import asdict

import click

from nostall.advice import as_this_user
from nostall.cli.output import in_json, json_option, show
from nostall.crypt import devices, drivers, persist, switch
from nostall.crypt.advice import Advice, advise
from nostall.crypt.volume import Volume, describe
from nostall.errors import NostallError
from nostall.installer import initramfs, loaded
from nostall.progress import say
from nostall.text import printable

FORMAT_VERSION = 1
NO_LIVEPATCH = (
    "A livepatch of the distribution's dm-crypt does not fit this module. "
    "Take such a fix with the next kernel, and a reboot."
)


@click.group()
def crypt() -> None:
    """Look at dm-crypt volumes, and switch force_inline on a live one."""


def _print_volume(volume: Volume, advice: list[Advice]) -> None:
    unpatched = volume.force_inline is None
    mode = volume.mode + (" (this kernel has no force_inline patch)" if unpatched else "")
    if volume.persistent:
        mode += "; a udev rule turns force_inline on at each opening"
    driver = volume.driver or "unknown"
    rows = {
        "cipher": volume.cipher,
        "driver": driver + (" (inferred)" if unpatched and volume.driver else ""),
        "sector size": f"{volume.sector_bytes} bytes",
        "mode": mode,
        "requests": " ".join(f"{path}={count}" for path, count in volume.paths.items()),
    }
    click.echo(volume.name + (f" ({volume.kind})" if volume.kind else ""))
    for label, value in rows.items():
        if value:
            click.echo(f"  {label:12} {value}")
    for each in advice or [Advice("", "Nothing known would make it faster.")]:
        _print_advice(each.text, each.command)
        if each.trial:
            _print_advice("The gain depends on the load. Measure it on yours first.", each.trial)


def _print_advice(text: str, command: str | None) -> None:
    """An indented line of `text` is a command too."""
    lead = "  - "
    for line in map(
        printable, [*text.split("\n"), *([f"  {as_this_user(command)}"] if command else [])]
    ):
        wrap = textwrap.TextWrapper(79, lead, "    ", break_on_hyphens=False)
        click.echo(f"    {line}" if line.startswith("  ") else wrap.fill(line))
        lead = "    "


def _print_module(module: loaded.Module) -> None:
    click.echo(f"dm-crypt is {loaded.WORDS[module.loaded]}.")
    if module.loaded == "rebuilt":
        _print_advice(NO_LIVEPATCH, None)
    for problem in module.problems:
        _print_advice(problem.text, problem.command)


def _describe_each(chosen: list[devices.Device]) -> tuple[list[Volume], list[str]]:
    """A volume that cannot be read, as one that was just closed, hides no other."""
    volumes, failures = [], []
    for device in chosen:
        try:
            volumes.append(describe(device))
        except (NostallError, OSError) as error:
            failures.append(f"cannot read {device.label}: {error}")
    return volumes, failures


@crypt.command()
@click.argument("name", required=False)
@json_option
def status(name: str | None, as_json: bool) -> None:
    """Show each volume's cipher, driver, sector size and mode, and what would make it faster."""
    chosen = devices.crypt_devices() if name is None else [devices.find(name)]
    has_aes = drivers.cpu_has_aes()
    described, failures = _describe_each(chosen)
    advised = [(volume, advise(volume, has_aes)) for volume in described]
    has_patch = any(volume.force_inline is not None for volume, _ in advised)
    module = loaded.examine(chosen, has_patch=has_patch)
    if as_json:
        volumes = [
            asdict(volume) | {"mode": volume.mode, "advice": [asdict(each) for each in advice]}
            for volume, advice in advised
        ]
        document = {"format_version": FORMAT_VERSION, "volumes": volumes}
        show(in_json({**document, "module": module.as_json()}))
    else:
        if not chosen:
            click.echo("No dm-crypt volume is open.")
        for volume, advice in advised:
            _print_volume(volume, advice)
        if advised or module.wanted:
            _print_module(module)
    if failures:
        raise NostallError("\n".join(failures))


def _print_plan(plan: switch.Plan, dry_run: bool) -> None:
    name, state = plan.device.label, "on" if plan.on else "off"
    rule = printable(str(persist.rule_path(plan.device)))
    if plan.patched:
        click.echo(f"{name}: force_inline {'would be' if dry_run else 'is'} {state}")
    else:
        click.echo(f"{name}: force_inline is off, as this kernel does not have the patch")
    if plan.new_rule is None and plan.old_rule is not None:
        click.echo(f"{'Would remove' if dry_run else 'Removed'} {rule}")
    elif plan.new_rule != plan.old_rule:
        click.echo(f"{'Would write' if dry_run else 'Wrote'} {rule}")
    elif plan.on and plan.new_rule is None:
        click.echo("That lasts until the volume is closed: --persist keeps it.")
    elif not plan.on and plan.new_rule is not None:
        click.echo(f"{rule} turns it on at the next opening: --persist removes that.")


@crypt.command()
@click.argument("name")
@click.argument("state", type=click.Choice(["on", "off"], case_sensitive=False))
@click.option("--persist", "persistent", is_flag=True, help="Also after a reopen or a reboot.")
@click.option("--dry-run", is_flag=True, help="Say what would change, and change nothing.")
def inline(name: str, state: str, persistent: bool, dry_run: bool) -> None:
    """Turn force_inline on or off while the volume is in use. It needs no key."""
    plan = switch.plan(devices.find(name), state == "on", persistent)
    if not dry_run:
        switch.carry_out(plan)
    _print_plan(plan, dry_run)
    if persistent and not dry_run and not persist.tell_udev(plan.device) and plan.on:
        say("udev is not running: the rule works only once it is.")
    if persistent and not plan.on:
        _drop_copies_of_the_rule(plan.device, dry_run)


def _drop_copies_of_the_rule(device: devices.Device, dry_run: bool) -> None:
    """initramfs-tools copies udev's rules, and a copy would turn the mode on at the next boot."""
    try:
        releases = initramfs.holding(persist.rule_path(device).name)
        if releases and not dry_run:
            initramfs.refresh(releases)
    except (NostallError, OSError) as error:
        raise NostallError(
            f"an initramfs may still hold the rule: repair this, and run the command again. {error}"
        ) from None
    for release in releases:
        click.echo(f"{'Would take' if dry_run else 'Took'} it out of {initramfs.image(release)}")
