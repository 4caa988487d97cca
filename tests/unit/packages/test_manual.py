# SPDX-License-Identifier: GPL-2.0-only
"""The manual's commands: the harmless ones run here, and all name options that exist."""

import re
import shlex
import shutil

import click
import pytest

import manual
from manual import Runner
from nostall.cli.main import nostall

UNIT = manual.ROOT / "tests/unit"
ON_THE_HOST = manual.pages_for(Runner.HOST)


@pytest.mark.parametrize("page", manual.PAGES, ids=lambda page: page.name)
def test_a_page_explains_its_mark_and_keeps_commands_where_the_tests_look(page):
    text = page.read_text()
    marked = any(each.page == page and each.runner is Runner.NOBODY for each in manual.COMMANDS)
    assert (manual.LEGEND in text) == marked
    assert set(re.findall(r"(?ms)^```(\w*)\n.*?^```", text)) <= {"sh", "toml"}


def parse(words):
    """Raises for a command or an option that does not exist. Runs nothing."""
    command, context = nostall, click.Context(nostall)
    while isinstance(command, click.Group) and words:
        name, *words = words
        command = command.get_command(context, name)
        assert command, name
    command.make_parser(click.Context(command)).parse_args(words)


def test_every_command_and_option_that_a_page_prints_exists():
    lines = [line for each in manual.COMMANDS for line in each.text.splitlines()]
    calls = [call for line in lines for call in re.findall(r"^[^#]*?\bnostall ([a-z][^>]*)", line)]
    calls += [
        call for page in manual.PAGES for call in re.findall(r"`nostall ([^`]*)`", page.read_text())
    ]
    assert calls
    for call in calls:
        parse(shlex.split(call, comments=True))


def test_an_option_that_does_not_exist_is_noticed():
    with pytest.raises(click.NoSuchOption):
        parse(["sysctl", "apply", "--nonsense"])


@pytest.mark.parametrize("page", ON_THE_HOST)
def test_the_harmless_commands_run_as_printed(page, tmp_path):
    shutil.copy(UNIT / "sysctl/legacy-sysctl.conf", tmp_path / "legacy.conf")
    for folder in ("audits", "results"):
        (tmp_path / folder).mkdir()
    for name in ("old.json", "new.json", "results/connect.json"):
        shutil.copy(UNIT / "results/connect-format-1.json", tmp_path / name)
    if any("summary" in text for text in ON_THE_HOST[page]):
        audit = manual.run("nostall sysctl audit --json", tmp_path)
        (tmp_path / "audits/web1.json").write_text(audit)
    for text in ON_THE_HOST[page]:
        printed = manual.run(text, tmp_path)
        written = re.findall(r"(?:>|--html |--csv |--waivers )(\S+)", text)
        assert all((tmp_path / name).stat().st_size for name in written)
        assert printed or written, text
