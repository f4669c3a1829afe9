"""What a class's keypoints are called, and which of them a mirror swaps."""

import re
from collections.abc import Mapping
from typing import Any

_SIDE = re.compile(r"left|right|^[lr](?=[_ -])|(?<=[_ -])[lr]$")
_OTHER_SIDE = {"left": "right", "right": "left", "l": "r", "r": "l"}


def mirror_order(category_fields: Mapping[str, Any]) -> tuple[int, ...] | None:
    """The keypoint that each becomes in a mirror: as stated, else by names such as "left_eye"."""
    if isinstance(stated := category_fields.get("flip_idx"), list):
        return (
            tuple(stated)
            if sorted(map(str, stated)) == sorted(map(str, range(len(stated))))
            else None
        )
    if not isinstance(listed := category_fields.get("keypoints"), list):
        return None
    positions = {str(name).lower(): position for position, name in enumerate(listed)}
    mirrored = [_SIDE.sub(lambda side: _OTHER_SIDE[side[0]], name) for name in positions]
    if mirrored == list(positions) or set(mirrored) != positions.keys():
        return None
    return tuple(positions[name] for name in mirrored)
