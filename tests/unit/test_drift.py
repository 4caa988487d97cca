# SPDX-License-Identifier: GPL-2.0-only
"""A change to one series alone is noticed."""

import shutil

import pytest

from nostall.errors import CheckFailedError
from nostall.files import data_dir
from nostall.kernel import folders as series
from nostall.lab import drift


@pytest.fixture
def edit(tmp_path, monkeypatch):
    shutil.copytree(data_dir() / "patches", tmp_path / "patches")
    monkeypatch.setattr(series, "data_dir", lambda: tmp_path)

    def replace(pattern, old, new):
        (file,) = tmp_path.glob(f"patches/{pattern}")
        assert old in file.read_text()
        file.write_text(file.read_text().replace(old, new))

    return replace


def test_code_that_was_not_ported_is_named_and_a_comment_is_not(edit):
    edit("7.3/0001*", "The floor is enough", "The floor suffices")
    drift.check()
    edit("7.3/0001*", "limit >> 3, SZ_256K", "limit >> 2, SZ_256K")
    with pytest.raises(CheckFailedError, match=r"differ in tcp_input\.c:tcp_slice_budget: port"):
        drift.check()


def test_an_explanation_cannot_outlive_its_difference(edit):
    edit("7.3/differences", "tcp_input.c:tcp_made_room", "tcp_input.c:tcp_made_room a.c:gone")
    with pytest.raises(CheckFailedError, match=r"a\.c:gone no longer differ"):
        drift.check()
