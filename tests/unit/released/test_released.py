# SPDX-License-Identifier: GPL-2.0-only
"""Each release's commands, flags, exit statuses and JSON fields. Never edit a recorded file.

What needs a running kernel, the metrics too, is in tests/kernel/test_releases.py.
"""

import json
from pathlib import Path

import interface
import pytest


@pytest.fixture(scope="module")
def today(tmp_path_factory):
    return interface.commands() | interface.outcomes(tmp_path_factory.mktemp("runs"))


@pytest.mark.parametrize(
    "release", sorted(Path(__file__).parent.glob("*.json")), ids=lambda f: f.stem
)
def test_what_a_release_offered_remains(release, today):
    then = json.loads(release.read_text())
    assert then.keys() - today.keys() == set()
    assert {name: lost for name in then if (lost := {*then[name]} - {*today[name]})} == {}
