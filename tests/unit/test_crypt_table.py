# SPDX-License-Identifier: GPL-2.0-only
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from nostall.crypt.table import CryptTable
from nostall.errors import NostallError

KEY = "5a" * 64
LINE = f"0 2048 crypt aes-xts-plain64 {KEY} 7 1:0 4096"


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("", "1 force_inline"),
        ("2 allow_discards sector_size:4096", "3 allow_discards sector_size:4096 force_inline"),
        ("1 force_inline", "1 force_inline"),
    ],
)
def test_force_inline_joins_the_one_list_of_options(before, after):
    line = CryptTable.parse(f"{LINE} {before}\n").inline_with_xtsproxy().line()
    assert line == f"0 2048 crypt capi:xts-aes-xtsproxy-plain64 {KEY} 7 1:0 4096 {after}\n"


@pytest.mark.parametrize("cipher", ["aes-cbc-essiv:sha256", "aes-xts-plain", "serpent-xts-plain64"])
def test_xtsproxy_never_replaces_a_different_cipher(cipher):
    with pytest.raises(NostallError, match="cannot stand in"):
        CryptTable.parse(LINE.replace("aes-xts-plain64", cipher)).inline_with_xtsproxy()


@pytest.mark.parametrize("text", ["", "0 8 linear 1:0 0", f"{LINE}\n{LINE}\n"])
def test_other_tables_are_refused_without_showing_the_key(text):
    with pytest.raises(NostallError) as refusal:
        CryptTable.parse(text)
    assert KEY not in str(refusal.value)


@settings(derandomize=True, max_examples=50, database=None, deadline=None)
@given(
    numbers=st.tuples(*[st.integers(0, 2**64 - 1)] * 3),
    options=st.lists(st.sampled_from(["allow_discards", "sector_size:4096", "integrity:32:aead"])),
)
def test_a_table_survives_printing_and_parsing(numbers, options):
    table = CryptTable(numbers[0], "aes-xts-plain64", KEY, "1:0", *numbers[1:], tuple(options))
    assert CryptTable.parse(table.line()) == table
    assert KEY not in repr(table)
