# SPDX-License-Identifier: GPL-2.0-only
"""The commands under `nostall kernel` that are the lab's."""

import tempfile
from pathlib import Path

import click
from click.core import ParameterSource

from nostall.cli import pathtypes
from nostall.cli.lab import options
from nostall.errors import CheckFailedError, NostallError
from nostall.files import write_if_changed
from nostall.kernel import fitting, manifest, writing
from nostall.kernel.folders import series_dir
from nostall.lab.build import build_kernel
from nostall.lab.series import editing, excerpts, generating, readme, refreshing
from nostall.lab.series import watch as watching
from nostall.lab.source import debian_tarball, series_for
from nostall.progress import say
from nostall.text import printable

SOURCES = click.argument("sources", nargs=-1, type=pathtypes.EXISTING, metavar="[DIR|TARBALL]...")


def _chosen_series(series: str, source: Path | None) -> str:
    if not source or _was_given("series") or (nearest := series_for(source)) == series:
        return series
    say(f"This source belongs to the series {nearest}: give other commands --series {nearest}.")
    return nearest


def _was_given(option: str) -> bool:
    return click.get_current_context().get_parameter_source(option) != ParameterSource.DEFAULT


@click.command()
@options.series
@options.source
@options.flavour
def build(series: str, source: Path | None, flavour: str) -> None:
    """Build a kernel for the lab, unless it is up to date, and print its path."""
    click.echo(build_kernel(_chosen_series(series, source), flavour, source).image)


@click.command("series")
@click.argument("source", type=pathtypes.EXISTING, metavar="DIR|TARBALL")
def series_of(source: Path) -> None:
    """Print the series under which the lab builds a tree or tarball."""
    click.echo(series_for(source))


@click.command()
@click.argument("tree", type=pathtypes.FOLDER_OR_NEW)
@options.series
@options.source
def edit(tree: Path, series: str, source: Path | None) -> None:
    """Create TREE: a git repository of the kernel, with each patch as a commit."""
    series = _chosen_series(series, source)
    patches = manifest.patches_of_series(series)
    editing.refuse_existing(tree)
    source = source or debian_tarball(series)
    with tempfile.TemporaryDirectory() as scratch:
        try:
            generating.write_folder(
                folder := Path(scratch), generating.render(patches, excerpts.of(source))
            )
        except fitting.DoesNotFitError as error:
            say(f"{error}\nUsing the patch files for {series}, so that you can port them.")
            folder = series_dir(series)
        editing.create_tree(tree, series, source, folder)
    say(f"Commit your changes in {tree}, then run `nostall kernel refresh` on it.")


@click.command()
@click.argument("tree", type=pathtypes.FOLDER)
@options.series
@click.option("--check", is_flag=True, help="Write nothing; fail if the patches differ.")
def refresh(tree: Path, series: str, check: bool) -> None:
    """Rewrite patches/source from the commits in TREE, and every series' folder from that.

    It prints the files that changed.
    """
    plan = refreshing.plan(tree, series if _was_given("series") else series_for(tree))
    for path in plan.contents:
        click.echo(path)
    if check:
        if plan.contents:
            raise CheckFailedError("the patches differ from the tree: run this without --check")
        generating.check()
        return
    writing.write_all(plan.contents)
    if generating.stale_series():
        for path in generating.generate():
            click.echo(path)
    if plan.to_port:
        raise CheckFailedError(
            "these hooks changed, and have variants for other kernels that did not: "
            "edit those by hand, then run `nostall kernel generate`.\n" + "\n".join(plan.to_port)
        )


@click.command()
@SOURCES
@click.option("--check", is_flag=True, help="Write and download nothing; fail on a difference.")
def generate(sources: tuple[Path, ...], check: bool) -> None:
    """Rewrite every series' folder from patches/source, and the README's table of kernels.

    Context comes from Debian's tarballs, or for its series from an unpatched tree that you name.
    It prints the files that changed.
    """
    for path, content in readme.stale_readme().items():
        if check:
            raise CheckFailedError(f"{path} differs from series.toml: run this without --check")
        write_if_changed(path, content)
        click.echo(path)
    if check:
        generating.check()
        return
    for path in generating.generate(sources):
        click.echo(path)


@click.command()
@SOURCES
@click.option(
    "--compile", "compile_too", is_flag=True, help="Also compile the touched objects with W=1."
)
def watch(sources: tuple[Path, ...], compile_too: bool) -> None:
    """Try the patches on the kernels that Debian's suites offer today, or on those that you name.

    It changes none of them, prints a table, and fails if a patch does not fit or adds a warning.
    """
    with watching.scratch_folder() as scratch:
        candidates = [watching.named(source) for source in sources] or watching.offered(scratch)
        rows = [watching.try_on(each, compile_too=compile_too) for each in candidates]
    click.echo(watching.table(rows))
    if problems := watching.problems(rows):
        raise CheckFailedError("the patches need work:\n" + "\n".join(map(printable, problems)))
    if untried := watching.untried(rows):
        raise NostallError(f"the mirror did not serve {', '.join(untried)}: try again later")


COMMANDS = (build, series_of, edit, refresh, generate, watch)
