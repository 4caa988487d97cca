# SPDX-License-Identifier: GPL-2.0-only
"""What `nostall kernel package` settles before it compiles. tests/lab builds the packages."""

import gzip
import shutil
import types

import pytest
from click.testing import CliRunner
from planting import plant

from nostall import process
from nostall.cli.kernel import package
from nostall.errors import NostallError
from nostall.installer import signing
from nostall.installer.package import configuring, needs, origins

CONFIG = "CONFIG_X86_64=y\n"
TREE = {"linux/Makefile": "VERSION = 5\nPATCHLEVEL = 14\nSUBLEVEL = 0\n"}


@pytest.mark.parametrize(
    "words",
    ["--source /", "--config /dev/null", "--source / --config /dev/null --release 6", "--key /"],
)
def test_flags_that_need_each_other(words):
    done = CliRunner().invoke(package, words.split())
    assert (done.exit_code, "together" in done.output) == (2, True)


@pytest.mark.parametrize(
    ("name", "content", "base"),
    [
        ("config-5.14.0-427.el9.x86_64", CONFIG, "5.14.0-427.el9.x86-64"),
        ("saved on Windows.txt", f"\ufeff{CONFIG}".replace("\n", "\r\n"), "5.14.0"),
        ("config.gz", gzip.compress(CONFIG.encode()), "5.14.0"),
    ],
)
def test_a_users_configuration_is_read_and_names_the_kernel(host, name, content, base):
    plant(host, TREE | {name: content})
    assert origins.own(host / "linux", host / name)[:2] == (base, {"CONFIG_X86_64": "y"})


@pytest.mark.parametrize(
    ("name", "content", "complaint"),
    [
        ("config", "CONFIG_ARM64=y\n", "of an x86-64 kernel"),
        ("config.gz", b"\x1f\x8bcut", "of an x86-64 kernel"),
        ("config-6.1.0-9-amd64", CONFIG, "is Linux 5.14.0, and .* is for 6.1.0-9-amd64"),
    ],
)
def test_a_configuration_that_cannot_be_meant_is_refused(host, name, content, complaint):
    plant(host, TREE | {name: content})
    with pytest.raises(NostallError, match=complaint):
        origins.own(host / "linux", host / name)


def test_certificates_that_the_tree_lacks_are_dropped_and_the_others_outlive_debian(host):
    options = {
        "CONFIG_MODULE_SIG": "y",
        "CONFIG_MODULE_SIG_KEY": '"certs/rhel.pem"',
        "CONFIG_SYSTEM_TRUSTED_KEYS": '"debian/canonical-certs.pem"',
        "CONFIG_SYSTEM_REVOCATION_KEYS": '"debian/revoked.pem"',
        "CONFIG_DM_CRYPT": "y",
    }
    plant(host, {"debian/revoked.pem": "revoked", "certs/Makefile": ""})
    configuring.rescue_certificates(options, host)
    shutil.rmtree(host / "debian")
    edits = configuring.edits(options, host, "release", owners_key=False)
    keys = {name.removeprefix("CONFIG_"): text.strip('"') for name, text in edits["keys"].items()}
    assert (keys["SYSTEM_TRUSTED_KEYS"], keys["MODULE_SIG_KEY"]) == ("", "certs/signing_key.pem")
    assert (host / keys["SYSTEM_REVOCATION_KEYS"]).read_text() == "revoked"
    assert "CONFIG_DM_CRYPT" not in edits["fragment"]


@pytest.mark.parametrize(
    ("lost", "debians", "refused"),
    [
        ("DEBUG_INFO_BTF", False, True),
        ("PREEMPT_RT", True, True),
        ("PREEMPT_RT", False, False),
        ("CC_HAS_COUNTED_BY", True, False),
    ],
)
def test_no_option_is_lost_in_silence(lost, debians, refused):
    found = configuring.changes({f"CONFIG_{lost}": "y"}, {}, {})
    assert f"CONFIG_{lost}: y -> n" in configuring.show(found)
    if refused:
        with pytest.raises(NostallError, match=f"would lose CONFIG_{lost}"):
            configuring.check(found, debians=debians)
    else:
        configuring.check(found, debians=debians)


def test_all_the_missing_tools_are_named_at_once(monkeypatch):
    monkeypatch.setattr(needs, "_present", lambda name: name not in ("pahole", "gelf.h"))
    monkeypatch.setattr(needs.platform, "machine", lambda: "x86_64")
    with pytest.raises(NostallError, match=r"apt-get install libelf-dev pahole$"):
        needs.check_tools({"CONFIG_DEBUG_INFO_BTF": "y"}, "deb", signs=False)


def test_a_folder_that_is_too_small_or_has_a_space_is_refused(host, monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda _: types.SimpleNamespace(free=1 << 30))
    with pytest.raises(NostallError, match="has 1 GiB free"):
        needs.check_folder({}, host)
    with pytest.raises(NostallError, match="NOSTALL_CACHE"):
        needs.check_folder({}, host / "my builds")


def test_a_key_must_be_that_of_its_certificate_in_either_encoding(host):
    for form in ("PEM", "DER"):
        process.run(
            *("openssl", "req", "-x509", "-nodes", "-newkey", "ed25519", "-subj", "/CN=test"),
            *("-outform", form, "-out", host / form, "-keyout", host / f"{form}.key"),
        )
        signing.check_pair(signing.Key(f"{host}/{form}.key", host / form))
    with pytest.raises(NostallError, match="is not the certificate of"):
        signing.check_pair(signing.Key(f"{host}/PEM.key", host / "DER"))
    with pytest.raises(NostallError, match="are not a private key"):
        signing.check_pair(signing.Key(f"{host}/PEM", host / "DER"))
