# SPDX-License-Identifier: GPL-2.0-only
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from nostall.crypt.table import CryptTable
from nostall.errors import NostallError

KEY = "5a" * 64
LINE = f"0 2048 crypt aes-xts-plain64 {KEY} 7 1:0 4096"


@pytest.mark.parametrize(
    ("cipher", "algorithm"),
    [
        ("aes-xts-plain64", "xts(aes)"),
        ("aes", "cbc(aes)"),
        ("aes-plain", "cbc(aes)"),
        ("aes:64-cbc-lmk", "cbc(aes)"),
        ("aes-cbc-essiv:sha3-256", "essiv(cbc(aes),sha3-256)"),
        ("xchacha12,aes-adiantum-plain64", "adiantum(xchacha12,aes)"),
        ("capi:xts-aes-xtsproxy-plain64", "xts-aes-xtsproxy"),
        ("capi:ecb(aes)", "ecb(aes)"),
        ("capi:cbc(aes)-essiv:sha3-256", "essiv(cbc(aes),sha3-256)"),
        ("capi:authenc(hmac(sha256),xts(aes))-random", "authenc(hmac(sha256),xts(aes))"),
    ],
)
def test_a_cipher_has_its_name_in_the_crypto_api(cipher, algorithm):
    assert CryptTable.parse(LINE.replace("aes-xts-plain64", cipher)).algorithm == algorithm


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
