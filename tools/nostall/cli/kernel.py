# SPDX-License-Identifier: GPL-2.0-only
"""nostall kernel"""

import os
import platform
from pathlib import Path

import click

from nostall.cli import options
from nostall.errors import CheckFailedError, NostallError
from nostall.files import write_atomically
from nostall.kernel import patching, rebuild
from nostall.kernel.folders import SUBSYSTEMS, series_dir
from nostall.kernel.installed import InstalledKernel
from nostall.lab import drift, editing
from nostall.lab.build import build_kernel
from nostall.lab.source import debian_tarball
from nostall.progress import say

TREE = click.Path(file_okay=False, resolve_path=True, path_type=Path)


@click.group()
def kernel() -> None:
    """Patch your kernel tree or its dm-crypt, build the lab's kernel, and work on the patches."""


@kernel.command()
@click.argument("tree", type=TREE)
@click.option("--only", type=click.Choice(SUBSYSTEMS), help="Leave the other patches alone.")
@click.option("--check", is_flag=True, help="Say what would happen, and change nothing.")
@click.option("--reverse", is_flag=True, help="Take the patches out.")
def patch(tree: Path, only: str | None, check: bool, reverse: bool) -> None:
    """Apply the patches to the kernel source in TREE: all of them, or none if one does not fit."""
    subsystems = [only] if only else SUBSYSTEMS
    plan = patching.plan(tree, subsystems, reverse)
    if not check:
        patching.carry_out(plan)
    done = ("would be " if check else "") + ("removed" if reverse else "applied")
    unneeded = "not applied" if reverse else "already applied"
    for subsystem in subsystems:
        click.echo(f"{subsystem}: {done if subsystem in plan.changing else unneeded}")
    if not reverse:
        _say_if_untested(plan)


def _say_if_untested(plan: patching.Plan) -> None:
    if not plan.tested:
        say(
            f"These are the patches for {plan.series}, and are untested on Linux {plan.release}. "
            'See "Your own tree" in docs/install.md before you run them.'
        )


@kernel.command()
@click.option("--release", help="The installed kernel, as `uname -r` names it.  [default: running]")
@click.option(
    "--source",
    type=click.Path(exists=True, resolve_path=True, path_type=Path),
    metavar="DIR|TARBALL",
    help="That kernel's source.  [default: Debian's, in /usr/src]",
)
@click.option(
    "--root",
    type=click.Path(exists=True, file_okay=False, resolve_path=True, path_type=Path),
    default="/",
    help="Find the kernel in DIRECTORY/lib/modules.",
)
@click.option(
    "--out",
    type=click.Path(dir_okay=False, resolve_path=True, path_type=Path),
    default="dm-crypt.ko",
    show_default=True,
    help="Where to write the module.",
)
def module(release: str | None, source: Path | None, root: Path, out: Path) -> None:
    """Build the patched dm-crypt.ko for an installed kernel, and print its path.

    It refuses a source that does not match that kernel. It installs and loads nothing.
    """
    if not os.access(out.parent, os.W_OK):
        raise NostallError(f"cannot write in {out.parent}: change --out")
    installed = InstalledKernel(root / "lib/modules" / (release or platform.release()))
    rebuilt = rebuild.dm_crypt(installed, source)
    write_atomically(out, rebuilt.module)
    if not rebuilt.same_code:
        say(
            "The source's version and headers match. Its dm-crypt.c could not be compared with "
            "the distribution's module, which takes that module and the same compiler."
        )
    _say_if_untested(rebuilt.plan)
    click.echo(out)


@kernel.command()
@options.series
@options.source
@options.flavour
def build(series: str, source: Path | None, flavour: str) -> None:
    """Build a kernel for the lab, unless it is up to date, and print its path."""
    click.echo(build_kernel(series, flavour, source).image)


@kernel.command()
@click.argument("tree", type=TREE)
@options.series
@options.source
def edit(tree: Path, series: str, source: Path | None) -> None:
    """Create TREE: a git repository of the kernel, with each patch as a commit."""
    folder = series_dir(series)
    editing.create_tree(tree, series, source or debian_tarball(series), folder)
    say(f"Commit your changes in {tree}, then run `nostall kernel refresh` on it.")


@kernel.command()
@click.argument("tree", type=TREE)
@options.series
@click.option("--check", is_flag=True, help="Write nothing; fail if the patch files differ.")
def refresh(tree: Path, series: str, check: bool) -> None:
    """Rewrite the patch files from the commits in TREE, and print those that changed.

    It then fails if the series differ in a place that patches/SERIES/differences does not explain.
    """
    folder = series_dir(series)
    wanted = editing.export_patches(tree, series)
    stale = editing.stale_files(folder, wanted)
    for name in stale:
        click.echo(folder / name)
    if not check:
        editing.write_patches(folder, wanted)
    elif stale:
        raise CheckFailedError("the patch files differ from the tree: run this without --check")
    drift.check()
