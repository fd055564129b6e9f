"""The pipeline's table of names: admission of new names under quotas, and release of unused ones.

Its size is measured in *units*: a name is one unit, or one for every `BYTES_PER_UNIT` of its text.
"""

from collections import Counter
from collections.abc import Callable

import numpy as np

from graphmine_stream.datatypes.requests import (
    KINDS_WITH_PAGE,
    REQUEST_SCHEMA,
    RequestBatch,
    Requests,
)
from graphmine_stream.jit.decorators import kernel
from graphmine_stream.pipeline.budgets import UNLIMITED
from graphmine_stream.pipeline.stats import PipelineLimit
from graphmine_stream.primitives.append_buffer import CheckpointBlocks
from graphmine_stream.primitives.array_types import (
    NONE,
    BoolArray,
    Float64Array,
    Int32Array,
    Int64Array,
    UInt32Array,
    UInt64Array,
)
from graphmine_stream.primitives.string_interner import StringInterner
from graphmine_stream.windowing.client_quota import (
    OVERFLOW_FACTOR,
    ClientQuota,
    QuotaState,
    charge_quota,
)
from graphmine_stream.windowing.page_groups import PageGroupMap

BYTES_PER_UNIT = 64
# A refused referrer or campaign costs no page view, and any client can invent them.
ATTRIBUTE_SHARE_FACTOR = 1 / 8


class NameTable:
    """Pages, groups, referrers and campaigns by name id. Not thread-safe.

    Attributes:
        interner: The names.
        groups: The group of each page; None without `pages.groups`.
        page_quota, attribute_quota: The usage of new pages, and of all other new names.
    """

    def __init__(self, max_units: int, find_template: Callable[[str], str | None] | None) -> None:
        """`find_template` returns the name of a page's group, or None if it has no group."""
        self._max_units = max_units
        self.interner = StringInterner()
        self.groups = PageGroupMap(self.interner, find_template) if find_template else None
        self.page_quota = ClientQuota(max_units)
        self.attribute_quota = ClientQuota(max_units, ATTRIBUTE_SHARE_FACTOR)

    @property
    def unit_count(self) -> int:
        """The size of the table, as `window.max_pages` measures it."""
        return max(self.interner.size, self.interner.text_bytes // BYTES_PER_UNIT)

    def count_units(self, is_selected: BoolArray) -> int:
        """Return the size that a table of the names with `is_selected[name_id]` would have."""
        lengths = self.interner.strings.length
        lengths = lengths[is_selected[: len(lengths)]]
        return max(len(lengths), int(lengths.sum()) // BYTES_PER_UNIT)

    def create_mask(self) -> BoolArray:
        """Return False for each name id, and for NONE in an extra last element."""
        return np.zeros(self.interner.strings.size + 1, np.bool_)

    def intern_requests(
        self, batch: RequestBatch, limits_reached: Counter[str], *, is_proxied: bool
    ) -> Requests:
        """Return the requests with ids of this table, and count refusals in `limits_reached`.

        A refused page drops its request. Any other refused name becomes NONE.
        """
        ids = self.interner.find_ids(batch.names)
        is_missing = ids == NONE
        is_full = self.unit_count > OVERFLOW_FACTOR * self._max_units
        if is_missing.any() and not is_full:
            admitted = self._admit_names(batch, is_missing, is_proxied)
            ids[admitted] = self.interner.add_strings(batch.names, admitted)
            if self.groups:
                self.groups.assign_groups(ids[admitted])
        requests = REQUEST_SCHEMA.remap_name_ids(batch.requests, np.append(ids, np.int32(NONE)))
        if not (ids == NONE).any():
            return requests
        lacks_referrer = (requests.referrer == NONE) | (requests.referrer_host == NONE)
        requests.referrer[lacks_referrer] = requests.referrer_host[lacks_referrer] = NONE
        is_dropped = np.isin(requests.kind, KINDS_WITH_PAGE) & (requests.page == NONE)
        is_refused = np.append(ids == NONE, False)
        columns = REQUEST_SCHEMA.get_name_id_arrays(batch.requests)
        is_affected = np.any([is_refused[name_ids] for name_ids in columns], axis=0)
        dropped_count, affected_count = int(is_dropped.sum()), int(is_affected.sum())
        if is_full:
            limits_reached += Counter(
                {
                    PipelineLimit.NEW_PAGES_REFUSED: dropped_count,
                    PipelineLimit.NEW_REFERRERS_REFUSED: affected_count - dropped_count,
                }
            )
        elif affected_count:
            limits_reached[PipelineLimit.CLIENT_NAMES] += affected_count
        return requests.select_rows(~is_dropped)

    def release_names(self, used: BoolArray) -> bool:
        """Release the names that are not `used` and return True, if they are 5% of the table."""
        if self.groups:
            self.groups.mark_names(used)
        if 20 * self.count_units(used) >= 19 * self.unit_count:
            return False
        self.interner.retain_ids(used)
        return True

    def restore_blocks(self, blocks: CheckpointBlocks) -> None:
        """Load the interner's blocks into an empty table, and compute the groups."""
        self.interner.restore_blocks(blocks)
        if self.groups:
            self.groups.assign_groups(np.flatnonzero(self.interner.strings.length).astype(np.int32))

    def _admit_names(
        self, batch: RequestBatch, is_missing: BoolArray, is_proxied: bool
    ) -> Int64Array:
        """Return the indexes of the missing names that some request's sender has quota for."""
        if self._max_units == UNLIMITED:
            return np.flatnonzero(is_missing)
        requests = batch.requests
        costs = np.append(np.maximum(batch.names.length / BYTES_PER_UNIT, 1) * is_missing, 0.0)
        page_state, attribute_state = (
            quota.create_state(self.unit_count, is_proxied=is_proxied)
            for quota in (self.page_quota, self.attribute_quota)
        )
        for name_ids in REQUEST_SCHEMA.get_name_id_arrays(requests):  # `page` is the first
            state = page_state if name_ids is requests.page else attribute_state
            _charge_new_names(state, name_ids, requests.client, requests.visitor, costs)
        return np.flatnonzero(is_missing & (costs[:-1] == 0))


@kernel
def _charge_new_names(
    state: QuotaState,
    name_ids: Int32Array,
    clients: UInt32Array,
    visitors: UInt64Array,
    costs: Float64Array,
) -> None:
    """Charge each name's cost to the first sender of it who has quota, and set that cost to 0.

    The last element of `costs` is for NONE, and is 0.
    """
    for row, name_id in enumerate(name_ids):
        cost = costs[name_id]
        if cost and charge_quota(state, clients[row], visitors[row], cost):
            costs[name_id] = 0
