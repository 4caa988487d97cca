# SPDX-License-Identifier: GPL-2.0-only
"""Whatever a release offered still answers to its name."""

import importlib
import inspect
from pathlib import Path

import click
import pytest

from nostall.cli.main import nostall


def released(kind):
    lines = Path(__file__).with_name("released.txt").read_text().splitlines()
    entries = (line.removeprefix(kind).split(":") for line in lines if line.startswith(kind))
    return {name.strip(): members.split() for name, members in entries}


def missing_from_module(name, members):
    module = importlib.import_module(name)
    offered = {member for member in members if callable(getattr(module, member, None))}
    # `python -m` does nothing with an alias in sys.modules, or with re-exports alone.
    if module.__name__ == name and 'if __name__ == "__main__":' in inspect.getsource(module):
        offered.add("__main__")
    return set(members) - offered


def missing_from_command(words, flags):
    command = nostall
    for word in words.split()[1:]:
        if not (command := command.get_command(click.Context(command), word)):
            return {words}
    return set(flags) - {
        flag for each in command.params for flag in each.opts + each.secondary_opts
    }


@pytest.mark.parametrize(
    ("kind", "missing_from"), [("module", missing_from_module), ("command", missing_from_command)]
)
def test_released_names_keep_working(kind, missing_from):
    entries = released(kind)
    assert entries
    assert {name: lost for name in entries if (lost := missing_from(name, entries[name]))} == {}
