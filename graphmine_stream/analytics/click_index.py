"""Finds the clicks on a page view, without inverting the parents of a whole part.

A *near* click is at most NEAR_DISTANCE views after its parent, and is a bit in the parent's mask.
The masks are computed with SIMD. The other clicks and the errors are rare, and are in linked lists.
"""

from typing import NamedTuple

import numpy as np

from graphmine_stream.analytics.navigation import Navigation, StepKind
from graphmine_stream.jit.bit_iterator import iterate_set_bits
from graphmine_stream.jit.decorators import inline_unsigned, kernel
from graphmine_stream.jit.intrinsics import BLOCK_BYTES, PADDING_BYTES, match_bytes
from graphmine_stream.primitives.array_types import NONE, AnyArray, ByteArray, Int32Array

NEAR_DISTANCE = 7
HAS_LIST = 1 << NEAR_DISTANCE  # the highest bit of a mask
_FAR_DISTANCE = NEAR_DISTANCE + 1


class ClickIndex(NamedTuple):
    """The clicks of one part. In the lists, error `i` has the index `view count + i`."""

    distances: ByteArray  # the parent distances, at most _FAR_DISTANCE, then zero padding
    masks: ByteArray  # by view: bit `i` is set if view `view + 1 + i` is a click on it
    first_child: Int32Array  # uninitialized unless the view's mask has HAS_LIST
    next_sibling: Int32Array


EMPTY_CLICK_INDEX = ClickIndex(*np.empty((2, 0), np.uint8), *np.empty((2, 0), np.int32))


@kernel
def build_click_index(navigation: Navigation) -> ClickIndex:
    """Index the views and the errors of `navigation` by their parents."""
    view_count = len(navigation.parent_distance)
    index = ClickIndex(
        np.empty(view_count + PADDING_BYTES, np.uint8),
        np.empty(view_count, np.uint8),
        np.empty(view_count, np.int32),
        np.empty(view_count + len(navigation.error_parents), np.int32),
    )
    _write_masks(navigation.parent_distance, index.distances, index.masks)
    _write_lists(navigation, index)
    return index


@inline_unsigned
def get_list_head(index: ClickIndex, view: int) -> int:
    """Return the first of the far clicks and errors of `view`, or NONE. They are in no order."""
    return index.first_child[view] if index.masks[view] & HAS_LIST else NONE


@inline_unsigned
def get_final_kind(index: ClickIndex, view: int) -> int:
    """Return the StepKind that follows a view with no click: BOUNDARY or BACK."""
    is_back: bool = index.distances[view + 1] != 0
    return StepKind.BOUNDARY.value + is_back


@inline_unsigned
def _write_masks(source: AnyArray, distances: ByteArray, masks: ByteArray) -> None:
    """The narrow types keep the loops vectorized."""
    for view in range(len(source)):
        distances[view] = min(source[view], np.uint16(_FAR_DISTANCE))
    for view in range(len(source), len(distances)):
        distances[view] = 0
    for view in range(len(masks)):
        mask = np.uint8(0)
        for bit in range(NEAR_DISTANCE):
            mask |= np.uint8(distances[view + 1 + bit] == bit + 1) << np.uint8(bit)
        masks[view] = mask


@inline_unsigned
def _write_lists(navigation: Navigation, index: ClickIndex) -> None:
    for start in range(0, len(index.masks), BLOCK_BYTES):
        for bit in iterate_set_bits(match_bytes(index.distances, start, (_FAR_DISTANCE,))):
            _link_child(index, start + bit - navigation.parent_distance[start + bit], start + bit)
    for error in range(len(navigation.error_parents)):
        _link_child(index, navigation.error_parents[error], len(index.masks) + error)


@inline_unsigned
def _link_child(index: ClickIndex, parent: int, child: int) -> None:
    index.next_sibling[child] = get_list_head(index, parent)
    index.first_child[parent] = child
    index.masks[parent] |= HAS_LIST
