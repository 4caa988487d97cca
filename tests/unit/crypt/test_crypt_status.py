# SPDX-License-Identifier: GPL-2.0-only
"""What `nostall crypt status` prints of volumes and modules that a guest cannot easily have."""

import json
from pathlib import Path

import pytest
from click.testing import CliRunner

from nostall.advice import as_this_user, own_command
from nostall.cli import crypt
from nostall.crypt.devices import Device
from nostall.crypt.volume import Volume
from nostall.errors import NostallError
from nostall.installer.loaded import Module


@pytest.fixture
def status(monkeypatch):
    def describe(device):
        if device.name == "closed":
            raise NostallError("no such device")
        return Volume(
            device.name, None, "aes-xts-plain64", None, 512, (), False, False, None, False, {}
        )

    def run(names, loaded, *options):
        found = [Device(name, "", Path("/sys/block/dm-0")) for name in names]
        monkeypatch.setattr(crypt.devices, "crypt_devices", lambda: found)
        monkeypatch.setattr(crypt, "describe", describe)
        monkeypatch.setattr(crypt.loaded, "examine", lambda *_, **__: Module(loaded, False, []))
        return CliRunner().invoke(crypt.crypt, ["status", *options])

    return run


def test_a_volume_that_cannot_be_read_hides_no_other(status):
    done = status(["closed", "data"], "kernel", "--json")
    assert [volume["name"] for volume in json.loads(done.output)["volumes"]] == ["data"]
    assert str(done.exception) == "cannot read closed: no such device"
    assert "No dm-crypt volume" not in status(["closed"], "kernel").output


@pytest.mark.parametrize(("loaded", "warns"), [("rebuilt", True), ("kernel", False)])
def test_a_rebuilt_module_is_said_to_take_no_livepatch(status, loaded, warns):
    assert ("livepatch" in status(["data"], loaded).output) == warns


def test_the_trial_stands_on_a_line_of_its_own(status):
    lines = status(["data"], "kernel").output.splitlines()
    assert f"      {as_this_user(own_command())} try --inline data -- COMMAND" in lines
