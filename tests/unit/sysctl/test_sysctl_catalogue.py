# SPDX-License-Identifier: GPL-2.0-only
"""keys.toml, against what Debian's kernels showed when the catalogue was made."""

import pytest

from nostall.sysctl import keys
from nostall.sysctl.keys import catalogue, names, spelling, values

DEBIAN_HZ = 250


@pytest.fixture(params=catalogue.releases())
def seen(request):
    """Each key of that kernel which keys.toml describes, by both accounts."""
    version, point = keys.parse_version(request.param), int(request.param.split(".")[2])
    pairs = {
        path: (keys.lookup(path, version, point), entry)
        for path in keys.table(version)
        if (entry := catalogue.entry(path, version)) and keys.in_version(entry, version)
    }
    assert len(pairs) > 200
    return version, pairs


def test_the_bounds(seen):
    version, pairs = seen

    def current(path):
        return pairs[path][1].default or ""

    context = values.Context(current, DEBIAN_HZ, lambda _: (), version)
    wrong, tried = {}, 0
    for path, (key, entry) in pairs.items():
        if entry.range and key.type in values.NUMBER_TYPES:
            low, high = entry.range
            texts = (" ".join([str(n)] * key.fields) for n in (low - 1, low, high, high + 1))
            taken = [not values.write(key, path, text, context).error for text in texts]
            tried += 1
            if taken != [False, True, True, False]:
                wrong[path] = entry.range, taken
    assert wrong == {}
    assert tried > 130


def test_presence_defaults_and_namespaces(seen):
    version, pairs = seen
    for path, (key, entry) in pairs.items():
        assert keys.in_version(key, version), path
        assert None in (key.default, entry.default) or key.default == entry.default, path
        if path.startswith("net/") and not entry.access:
            assert (key.container == "shared") == (not entry.namespace), path


def test_a_key_that_only_keys_toml_has_is_ours_or_gone():
    rest = {
        path
        for path, key in keys.table(keys.NEWEST).items()
        if not {path, keys.generic(path)[0]} & set(catalogue.paths()) and not key.removed
    }
    # binfmt_misc is a file system, which systemd mounts there.
    assert rest == {
        "net/ipv4/tcp_collapse_max_bytes",
        "fs/binfmt_misc/register",
        "fs/binfmt_misc/status",
    }


def test_the_other_tables_name_real_keys():
    lacking = [names.to_path(name) for each in keys._data()["lacking"].values() for name in each]
    assert {*keys.all_and_interface(), *lacking} - set(catalogue.paths()) == set()
    series = catalogue.series().values()
    assert (min(series), max(series)) == (keys.OLDEST, keys.NEWEST)


def test_no_key_of_another_kernel_passes_for_a_misspelling():
    patterns = (each for group in keys._data()["elsewhere"].values() for each in group)
    assert [name for name in patterns if spelling.intended(names.to_path(name))] == []
