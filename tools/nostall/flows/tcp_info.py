# SPDX-License-Identifier: GPL-2.0-only
"""The kernel's struct tcp_info, under our names."""

from __future__ import annotations

import struct
import sys
from typing import Any

from nostall.flows.records import Closing

# Each field's offset and type, as of Linux 5.4.
_FIELDS = {
    "options": (5, "B"),
    "scales": (6, "B"),
    "segment_size": (16, "I"),
    "window_threshold": (64, "I"),
    "rtt_us": (68, "I"),
    "congestion_window": (80, "I"),
    "receiver_rtt_us": (92, "I"),
    "segments_resent": (100, "I"),
    "pacing_cap": (112, "Q"),
    "acked": (120, "Q"),
    "received": (128, "Q"),
    "unsent": (144, "I"),
    "min_rtt_us": (148, "I"),
    "segments_received": (152, "I"),
    "segments_sent": (156, "I"),
    "busy_us": (168, "Q"),
    "peer_window_us": (176, "Q"),
    "delivered": (192, "I"),
    "sent": (200, "Q"),
    "resent": (208, "Q"),
    "needless_resends": (216, "I"),
    "out_of_order": (224, "I"),
    "peer_window": (228, "I"),
}
_OPTION_WINDOW_SCALE = 4
_NO_RTT, _NO_CAP = 2**32 - 1, 2**64 - 1


def _layout() -> struct.Struct:
    layout = "="
    for offset, kind in _FIELDS.values():
        layout += f"{offset - struct.calcsize(layout)}x{kind}"
    return struct.Struct(layout)


_LAYOUT = _layout()
LEAST_SIZE = _LAYOUT.size


def _fields(info: bytes) -> dict[str, Any]:
    fields = dict(zip(_FIELDS, _LAYOUT.unpack_from(info)))
    fields["min_rtt_us"] %= _NO_RTT
    fields["pacing_cap"] %= _NO_CAP
    return fields


def of_sample(info: bytes) -> dict[str, Any]:
    """Those of a `Sample`'s fields that come from here."""
    fields = _fields(info)
    del fields["busy_us"], fields["sent"], fields["resent"]
    scaled, scales = fields.pop("options") & _OPTION_WINDOW_SCALE, fields.pop("scales")
    # The second of two bit fields, whose order follows the CPU's.
    scale = scales >> 4 if sys.byteorder == "little" else scales & 15
    fields["window_scale"] = scale if scaled else None
    return fields


def closing(info: bytes) -> Closing:
    fields = _fields(info)
    needless = fields["needless_resends"] * fields["segment_size"]
    fields["resent"] = max(fields["resent"] - needless, 0)
    return Closing(*(fields[name] for name in Closing._fields))
