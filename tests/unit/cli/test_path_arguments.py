# SPDX-License-Identifier: GPL-2.0-only
"""Every argument that is a path, of every command, refuses a bad one before any work."""

import os
from pathlib import Path

import click
import pytest
from click.testing import CliRunner

from nostall.cli import pathtypes
from nostall.cli.main import nostall
from path_arguments import INPUTS, OUTPUTS, PATHS, every_parameter

HOSTILE = "a\x1b[2J\nb\udcff"
ESCAPED = r"a\x1b[2J\nb\xff"


@pytest.fixture
def refusal(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("present").touch()

    def refuse(name, path):
        words, command, parameter = PATHS[name]
        monkeypatch.setattr(command, "callback", lambda **_: pytest.fail("it was accepted"))
        if isinstance(parameter, click.Option):
            given = [parameter.opts[0], path]
        else:
            before = command.params[: command.params.index(parameter)]
            given = [*("present" for each in before if isinstance(each, click.Argument)), path]
        files = sorted(tmp_path.rglob("*"))
        done = CliRunner().invoke(nostall, [*words, *given], catch_exceptions=False)
        assert done.exit_code == 2
        assert sorted(tmp_path.rglob("*")) == files
        return done.output

    return refuse


def test_no_command_has_its_own_kind_of_path():
    foreign = [
        name
        for name, (_, _, parameter) in every_parameter(nostall).items()
        if isinstance(parameter.type, click.Path | click.File)
    ]
    assert foreign == []
    assert PATHS["sysctl apply --root"].parameter.type is pathtypes.FOLDER


@pytest.mark.parametrize("name", PATHS)
class TestAnyPath:
    def test_empty(self, refusal, name):
        assert "the path '' is empty" in refusal(name, "")

    @pytest.mark.parametrize("path", ["loop", "loop/below"])
    def test_a_link_loop(self, refusal, name, path):
        Path("loop").symlink_to("back")
        Path("back").symlink_to("loop")
        assert f" {path}, as its links form a loop" in refusal(name, path)

    def test_a_file_where_a_folder_should_be(self, refusal, name):
        assert " present/below, as a part of its path is not" in refusal(name, "present/below")

    def test_the_name_is_escaped(self, refusal, name):
        Path(HOSTILE).symlink_to(HOSTILE)
        assert f" {ESCAPED}, as" in refusal(name, HOSTILE)


@pytest.mark.parametrize("name", sorted(PATHS.keys() - {*INPUTS, *OUTPUTS}))
def test_a_tree_or_tarball_cannot_be_a_pipe(refusal, name):
    os.mkfifo("fifo")
    assert "cannot use fifo, as it must be on disk" in refusal(name, "fifo")


@pytest.mark.parametrize("name", OUTPUTS)
class TestAnOutput:
    def test_an_unwritable_folder(self, refusal, name):
        Path("closed").symlink_to("/proc")  # closed to root too
        assert "cannot write closed/out, as no file can be made" in refusal(name, "closed/out")

    @pytest.mark.parametrize("path", [".", "new/"])
    def test_a_folder(self, refusal, name, path):
        assert "a folder" in refusal(name, path)

    @pytest.mark.skipif(os.geteuid() != 0, reason="only root can make another user's link")
    @pytest.mark.parametrize(("owner", "mode"), [(0, 0o1777), (0, 0o775), (4321, 0o755)])
    @pytest.mark.parametrize(("target", "path"), [("../present", "link"), ("..", "link/present")])
    def test_another_users_link(self, refusal, name, owner, mode, target, path):
        Path("shared").mkdir()
        Path("shared").chmod(mode)
        os.chown("shared", owner, -1)
        Path("shared/link").symlink_to(target)
        os.lchown("shared/link", 4321, -1)
        message = refusal(name, f"shared/{path}")
        assert f"cannot write shared/{path}," in message
        assert "another user's link in a shared folder" in message
