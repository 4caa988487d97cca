# SPDX-License-Identifier: GPL-2.0-only
"""Turning what each kernel showed into the catalogue."""

import json

from nostall.lab.catalogue import merging


def kernel(release, keys, failed=()):
    facts = {path: {"module": module, "default": value} for path, (module, value) in keys.items()}
    return merging.Seen(release, facts, failed, {"rx": ["rx", f"alias_{release[0]}"]})


def test_a_key_has_an_entry_for_each_change():
    old = {"vm/gone": ("", "1"), "vm/same": ("", "2"), "vm/sized": ("", "3")}
    new = {"vm/same": ("", "2"), "vm/sized": ("", "4"), "net/rx/new": ("rx", "")}
    kernels = [kernel("5.10.1", old), kernel("6.1.2", new)]
    made = json.loads(merging.catalogue(kernels, vary={"vm/sized"}))
    assert made["keys"] == {
        "net/rx/new": {"6.1": {"module": "rx", "default": ""}},
        "vm/gone": {"5.10": {"default": "1"}, "6.1": None},
        "vm/same": {"5.10": {"default": "2"}},
        "vm/sized": {"5.10": {}},
    }
    assert made["brought_by"] == {"rx": ["alias_5", "alias_6", "rx"]}


def test_a_module_that_failed_to_load_keeps_its_keys():
    kernels = [kernel("5.10.1", {"net/rx/a": ("rx", "1")}), kernel("6.1.2", {}, failed=["rx"])]
    assert list(json.loads(merging.catalogue(kernels, ()))["keys"]["net/rx/a"]) == ["5.10"]


def test_interfaces_share_an_entry_and_all_has_one_if_it_differs():
    defaults = {"all/a": "0", "default/a": "1", "lo/a": "2", "all/b": "5", "default/b": "5"}
    keys = {f"net/ipv4/conf/{name}": ("", value) for name, value in defaults.items()}
    made = json.loads(merging.catalogue([kernel("6.1.2", keys)], ()))["keys"]
    assert {path[14:]: history["6.1"]["default"] for path, history in made.items()} == {
        "*/a": "1",
        "*/b": "5",
        "all/a": "0",
    }
