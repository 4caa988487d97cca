# SPDX-License-Identifier: GPL-2.0-only
"""Verdicts on connections that are too short to sample."""

from nostall.flows.records import Closing
from nostall.flows.rules import short
from nostall.flows.rules.limits import Cause

CLEAN = Closing(60_000, 0, 100, 0, 20_000, 60_000, 0)


def test_loss_takes_several_connections():
    lossy = CLEAN._replace(resent=30_000)
    assert short.judge([CLEAN] * 19 + [lossy]).cause is Cause.ROUND_TRIPS
    assert short.judge([CLEAN] * 17 + [lossy] * 3).cause is Cause.LOSS


def test_a_receiver_points_at_the_other_end():
    assert short.judge([CLEAN._replace(out_of_order=9)] * 5).cause is Cause.PEER


def test_two_connections_are_no_evidence():
    assert short.judge([CLEAN] * 2) is None
