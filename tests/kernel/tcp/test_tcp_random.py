# SPDX-License-Identifier: GPL-2.0-only
"""A sample of the torture's random segments."""

import contextlib
import random

from scripted_peer import Connection, assert_sliced_and_evicted, counters
from segment_script import Script


def test_the_reader_gets_what_the_model_says(netns):
    with contextlib.closing(Connection()) as peer:
        for seed in range(6):
            script = Script(peer, random.Random(seed))
            for _ in range(40):
                script.step()
            script.squeeze()
            script.finish()
            peer.disconnect()
    assert_sliced_and_evicted(counters())
    assert counters()["TCPCollapseOfoPacked"]
