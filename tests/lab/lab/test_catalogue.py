# SPDX-License-Identifier: GPL-2.0-only
"""The catalogue's generator, on a real image."""

import pytest

from nostall.files import cache_dir
from nostall.lab.catalogue import booting
from nostall.lab.catalogue.__main__ import image_of
from nostall.sysctl import keys


@pytest.mark.long
def test_debians_newest_6_12_shows_what_the_catalogue_says():
    (cache := cache_dir() / "catalogue").mkdir(parents=True, exist_ok=True)
    seen = booting.observe(image_of("6.12", cache))["keys"]
    loose = seen["net/netfilter/nf_conntrack_tcp_loose"]
    assert (loose["module"], loose["default"], loose["namespace"]) == ("nf_conntrack", "1", "reset")
    assert seen["net/ipv4/tcp_rmem"]["namespace"] == "copied"
    assert seen["vm/swappiness"]["range"] == [0, 200]
    # A point release can bring a key or two.
    differing = [p for p in seen if not (key := keys.lookup(p)) or key.module != seen[p]["module"]]
    assert len(differing) < 10 < 1000 < len(seen), differing
