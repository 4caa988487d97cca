# SPDX-License-Identifier: GPL-2.0-only
"""nostall kernel"""

from __future__ import annotations

import importlib
import platform
from contextlib import AbstractContextManager
from pathlib import Path

import click
from click.core import ParameterSource

from nostall import paths
from nostall.cli import full_install, pathtypes
from nostall.errors import CheckFailedError
from nostall.installer import signing, system
from nostall.installer.package import building as packaging
from nostall.installer.package import origins
from nostall.kernel import patching, rebuild
from nostall.kernel.folders import ON_REQUEST, SUBSYSTEMS
from nostall.kernel.installed import InstalledKernel
from nostall.progress import say

_LAB_COMMANDS = ("build", "edit", "generate", "refresh", "series", "watch")


@click.group()
def kernel() -> None:
    """Package a patched kernel, patch your own tree or its dm-crypt, and work on the patches."""


@kernel.command()
@click.argument("tree", type=pathtypes.FOLDER)
@click.option(
    "--only", type=click.Choice([*SUBSYSTEMS, *ON_REQUEST]), help="Leave the other patches alone."
)
@click.option("--check", is_flag=True, help="Say what would happen, and change nothing.")
@click.option("--reverse", is_flag=True, help="Take the patches out.")
def patch(tree: Path, only: str | None, check: bool, reverse: bool) -> None:
    """Apply the tcp and dm-crypt patches to the unpacked kernel source in TREE.

    If one does not fit, none is applied. Those of an earlier nostall are upgraded. The aesni
    patches, which make force_inline faster on x86, change the crypto API, so they go in only with
    --only aesni.
    """
    subsystems = [only] if only else [*SUBSYSTEMS, *patching.present(tree, ON_REQUEST)]
    plan = patching.plan(tree, subsystems, reverse)
    if not check:
        patching.carry_out(plan)
    for name in subsystems:
        if name not in plan.changing:
            click.echo(f"{name}: {'not applied' if reverse else 'already applied'}")
        else:
            done = "removed" if reverse else "upgraded" if name in plan.outdated else "applied"
            click.echo(f"{name}: {'would be ' * check}{done}")
    if not reverse:
        _say_how_far_tested(plan)


def _say_how_far_tested(plan: patching.Plan) -> None:
    say("\n".join(patching.testing_notes(plan)))
    if not plan.tested:
        say('See "Your own tree" in docs/install.md before you run them.')


@kernel.command()
@click.option("--release", help="The installed kernel, as `uname -r` names it.  [default: running]")
@click.option(
    "--source",
    type=pathtypes.EXISTING,
    metavar="DIR|TARBALL",
    help="That kernel's source.  [default: Debian's, in /usr/src]",
)
@click.option(
    "--root", type=pathtypes.FOLDER, default="/", help="Find the kernel in DIRECTORY/lib/modules."
)
@click.option(
    "--out",
    type=pathtypes.OUTPUT,
    help="Where to write the module.  [default: dm-crypt.ko]",
)
@click.option("--install", is_flag=True, help="Install it; on Debian, after upgrades too.")
@click.option("--remove", is_flag=True, help="Take back --install.")
@click.option("--dry-run", is_flag=True, help="Say what those two would do, and change nothing.")
def module(
    release: str | None,
    source: Path | None,
    root: Path,
    out: Path | None,
    install: bool = False,
    remove: bool = False,
    dry_run: bool = False,
) -> None:
    """Build the patched dm-crypt.ko for an installed kernel, and print its path.

    It refuses a source that does not match that kernel. It loads nothing, and installs nothing
    without --install. On Debian, that is for the running kernel, any newer one, and each that
    comes later. Elsewhere it takes --source, and is for one kernel.
    """
    if install or remove:
        _refuse_beside("--install" if install else "--remove")
        _change_the_system(release, source, install, dry_run)
        return
    if dry_run:
        raise click.UsageError("--dry-run goes with --install or --remove.")
    out = out or pathtypes.OUTPUT.convert(
        "dm-crypt.ko", _option("out"), click.get_current_context()
    )
    installed = InstalledKernel(root / "lib/modules" / (release or platform.release()))
    rebuilt = rebuild.dm_crypt(installed, source)
    paths.write(out, rebuilt.module)
    for doubt in rebuild.doubts(rebuilt):
        say(doubt)
    _say_how_far_tested(rebuilt.plan)
    if not paths.is_stream(out):
        click.echo(out.resolve())


def _option(name: str) -> click.Parameter:
    return next(each for each in module.params if each.name == name)


def _refuse_beside(flag: str) -> None:
    context = click.get_current_context()
    for name in ("root", "out", *(("remove",) if flag == "--install" else ("release", "source"))):
        if context.get_parameter_source(name) is not ParameterSource.DEFAULT:
            remedy = "run it in a chroot" if name == "root" else "leave one out"
            raise click.UsageError(f"{flag} does not go with --{name}: {remedy}.")


def _change_the_system(release: str | None, source: Path | None, install: bool, dry: bool) -> None:
    planned: AbstractContextManager[system.Installation | system.Removal]
    planned = system.installation(release, source) if install else system.removal()
    with planned as plan:
        steps = plan.steps()
        click.echo(f"This {'would' if dry else 'will'}:" if steps else "Nothing is installed.")
        for step in steps:
            click.echo(f"  {step}")
        if dry:
            return
        plan.carry_out()
    if reason := system.unreached(plan.releases):
        raise CheckFailedError(
            f"the files were {'installed' if install else 'removed'}, but the next boot may not "
            f"notice, as {reason}. Make the initramfs that boots again, with the tool that made it."
        )
    if install:
        click.echo("Installed. It loads at the next boot: `nostall crypt status` then says so.")
    elif steps:
        click.echo("Removed. From the next boot, the distribution's dm-crypt loads.")


@kernel.command()
@click.option("--release", help="Debian's kernel, as `uname -r` names it.  [default: running]")
@click.option(
    "--source", type=pathtypes.EXISTING, metavar="DIR|TARBALL", help="Any distribution's source."
)
@click.option("--config", type=pathtypes.INPUT, help="Its configuration: /boot/config-RELEASE.")
@click.option(
    "--only",
    type=click.Choice([*SUBSYSTEMS, *ON_REQUEST]),
    multiple=True,
    help=f"Apply these patches. Repeat it for more.  [default: {', '.join(SUBSYSTEMS)}]",
)
@click.option(
    "--format", "kind", type=click.Choice(["deb", "rpm"]), default="deb", show_default=True
)
@click.option(
    "--out", type=pathtypes.FOLDER_OR_NEW, help="For the packages.  [default: linux-NEW_RELEASE]"
)
@click.option(
    "--key", type=pathtypes.EXISTING, help="Sign with it.  [default: DKMS's, if readable]"
)
@click.option("--certificate", type=pathtypes.EXISTING, help="That of --key.")
@click.option("--dry-run", is_flag=True, help="Check, patch and configure, and compile nothing.")
def package(
    release: str | None,
    source: Path | None,
    config: Path | None,
    only: tuple[str, ...],
    kind: str,
    out: Path | None,
    key: Path | None,
    certificate: Path | None,
    dry_run: bool,
) -> None:
    """Build the distribution's kernel with the patches, as packages, and print their paths.

    It needs no root. After an interruption, the same command goes on where it stopped. Once the
    .deb files are installed, the next boot is a trial: the old kernel stays the default until the
    new one has booted to a working system.
    """
    if bool(source) != bool(config) or (source and release):
        raise click.UsageError("give --source and --config together, and then no --release.")
    if bool(key) != bool(certificate):
        raise click.UsageError("give --key and --certificate together.")
    origin = origins.own(source, config) if source and config else origins.debians(release)
    chosen = signing.Key(str(key), certificate) if key and certificate else None
    features = [name for name in (*SUBSYSTEMS, *ON_REQUEST) if name in (only or SUBSYSTEMS)]
    with packaging.prepared(origin, features, kind, chosen) as build:
        if dry_run:
            return
        out = out or Path(f"linux-{build.kernel.release}").absolute()
        files = build.carry_out(out)
    for file in files:
        click.echo(file)
    say(packaging.next_step(kind, files))


if full_install.is_present():
    _lab = importlib.import_module("nostall.cli.lab.kernel")
    for _command in _lab.COMMANDS:
        kernel.add_command(_command)
else:
    for _name in _LAB_COMMANDS:
        kernel.add_command(full_install.stand_in(_name))
