# SPDX-License-Identifier: GPL-2.0-only
"""`kernel module --install` on planted files. tests/lab runs it on whole systems."""

import platform
import subprocess
import sys

import pytest
from click.testing import CliRunner
from planting import plant

from nostall import resources
from nostall.cli.kernel import module
from nostall.crypt.devices import Device
from nostall.errors import NostallError
from nostall.installer import loaded, places, program, storing


@pytest.mark.parametrize(
    "os_release",
    [
        'ID=ubuntu\nID_LIKE=debian\nVERSION_ID="24.04"\nPRETTY_NAME="Ubuntu 24.04"\n',
        'ID=debian\nVERSION_ID="11"\n',
        "ID=debian\n",
    ],
)
def test_another_distribution_is_told_to_give_the_source(host, os_release):
    plant(host, {"os_release": os_release})
    with pytest.raises(NostallError, match="give it with --source"):
        CliRunner().invoke(module, ["--install"], catch_exceptions=False)
    assert CliRunner().invoke(module, ["--remove"]).output == "Nothing is installed.\n"
    assert not places.HOME.exists()


@pytest.mark.parametrize(
    "words",
    [
        "--install --remove",
        "--install --root /",
        "--install --out x.ko",
        "--remove --release 6.1",
        "--remove --source /",
        "--dry-run",
    ],
)
def test_flags_that_would_be_ignored_are_refused(words):
    done = CliRunner().invoke(module, words.split())
    assert (done.exit_code, " with --" in done.output) == (2, True)


def test_the_hooks_program_needs_no_library_and_has_the_patches(tmp_path):
    (archive := tmp_path / "hook.pyz").write_bytes(
        program.archive("nostall.installer.hook", patches=True)
    )
    script = f"""import sys; sys.path.insert(0, {str(archive)!r})
import nostall.installer.hook
from nostall.kernel import state
print(nostall.__file__, *state.paths("dm-crypt"))"""
    words = subprocess.check_output([sys.executable, "-IS", "-c", script], text=True).split()
    assert words[0].startswith(str(archive))
    assert "drivers/md/dm-crypt.c" in words


def test_the_scripts_and_the_code_name_the_same_places(monkeypatch):
    monkeypatch.undo()
    scripts = {
        name: resources.text("nostall.installer", f"files/{name}")
        for name in (places.SCRIPTS | places.DEBIAN_SCRIPTS).values()
    }
    for word in (places.MODULES, places.REFUSAL, places.OFF_AT_BOOT):
        assert str(word) in scripts["load-dm-crypt.sh"]
    for name in ("image-postinst.sh", "headers-postinst.sh"):
        assert str(places.PROGRAM) in scripts[name]
        assert str(places.RECORD) in scripts[name]
    assert str(places.MODPROBE_RULE) in scripts["dracut.sh"]


def test_a_record_of_version_1_opens_and_a_later_one_is_refused(host):
    plant(host, {"record": '{"format_version": 1, "made_folders": ["/usr/lib/dracut"]}'})
    assert storing.record() == (["/usr/lib/dracut"], (), None)
    plant(host, {"record": '{"format_version": 2}'})
    with pytest.raises(NostallError, match="newer nostall"):
        storing.record()


SLOT = f"modules/{platform.release()}"
BUILT = {"record": "", "module/taint": "\n", f"{SLOT}/built-for": f"{platform.version()}\n"}


@pytest.mark.parametrize(
    ("files", "which", "reason"),
    [
        ({}, "none", None),
        ({"module/taint": "\n"}, "kernel", None),
        ({"module/uevent": ""}, "kernel", None),
        (BUILT | {"module/taint": "OE\n"}, "rebuilt", None),
        ({"record": "", f"{SLOT}/built-for": platform.version()}, "none", None),
        ({"record": ""}, "none", "none was built"),
        (BUILT, "kernel", "loaded first"),
        (BUILT | {f"{SLOT}/built-for": "#1 other\n"}, "kernel", "another build"),
        (
            BUILT | {"refusal": "insmod: ERROR: x: Key was rejected\n"},
            "kernel",
            "(Key was rejected)",
        ),
        (BUILT | {"kernel_arguments": "ro nostall.dm_crypt=off\n"}, "kernel", "boot without"),
        ({"record": "", f"{SLOT}/failure": "no source\n"}, "none", "no source"),
        ({"record": "", "module/taint": "O", f"{SLOT}/failure": "misfit"}, "rebuilt", "will run"),
        (BUILT | {"module/taint": "O", "modules/9/failure": "misfit"}, "rebuilt", "Linux 9 will"),
    ],
)
def test_which_module_is_loaded_and_why(host, files, which, reason):
    plant(host, files)
    found = loaded.examine([], has_patch=False)
    assert (found.loaded, found.wanted) == (which, "record" in files)
    assert [reason in problem.text for problem in found.problems] == [True] * bool(reason)


def test_a_kernel_that_was_built_with_the_patch_lacks_nothing(host):
    plant(host, {"record": "", "module/taint": "\n"})
    assert loaded.examine([], has_patch=True).problems == []


def test_an_open_volume_shows_a_built_in_dm_crypt(host):
    volume = Device("data", "", host)
    assert loaded.examine([volume], has_patch=False).loaded == "kernel"
