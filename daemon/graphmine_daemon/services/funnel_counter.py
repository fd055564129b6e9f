"""The totals of the configured funnels, which are part of the checkpoint."""

from collections import Counter
from collections.abc import Mapping, Sequence

from graphmine_daemon.runtime.status import RuntimeStatus
from graphmine_stream.analytics.live_funnels import count_live_funnels
from graphmine_stream.analytics.page_aliases import create_page_resolver
from graphmine_stream.analytics.queries import FunnelSettings
from graphmine_stream.datatypes.sessions import ClosedSessions
from graphmine_stream.primitives.array_types import BoolArray, Int32Array
from graphmine_stream.primitives.string_array import StringArray

type FunnelTotals = Mapping[str, Sequence[int]]  # by `FunnelSettings.key`, then by step


class FunnelCounter:
    """Counts each session once, when it closes. Only checkpointed totals are published.

    A crash therefore never lowers a published total, which Prometheus would take for a reset.

    Attributes:
        totals: Replaced on each change, never mutated, so a checkpoint may hold it.
    """

    def __init__(self, stored_totals: FunnelTotals, status: RuntimeStatus) -> None:
        """Resume from `stored_totals`. A funnel whose definition is new starts from 0."""
        self._status = status
        self._resolve_page = create_page_resolver(status.config.pages.aliases)  # not reloadable
        self.totals = _select_totals(stored_totals, status.config.funnels)
        self.publish_totals(self.totals)

    def add_sessions(
        self,
        part: ClosedSessions,
        is_selected: BoolArray | None,
        names: StringArray,
        group_ids: Int32Array | None,
    ) -> None:
        """Count the sessions of `part` that have `is_selected`; all of them if it is None."""
        funnels = self._status.config.funnels
        self.totals = _select_totals(self.totals, funnels)
        if not (funnels and part.size):
            return
        counts = count_live_funnels(
            funnels, part, is_selected, names, group_ids, self._resolve_page
        )
        self.totals = {
            key: list(map(sum, zip(totals, counts[key], strict=True)))
            for key, totals in self.totals.items()
        }

    def publish_totals(self, totals: FunnelTotals) -> None:
        """Export `totals`, which a checkpoint holds. A repeated step's label gets a number."""
        samples, funnels = {}, self._status.config.funnels
        totals = _select_totals(totals, funnels)
        for funnel in funnels:
            occurrences: Counter[str] = Counter()
            for step, total in zip(funnel.steps, totals[funnel.key], strict=True):
                occurrences[step] += 1
                label = f"{step} ({occurrences[step]})" if occurrences[step] > 1 else step
                samples[funnel.name, label] = total
        self._status.funnel_totals = samples


def _select_totals(totals: FunnelTotals, funnels: Sequence[FunnelSettings]) -> FunnelTotals:
    """Return the totals of exactly `funnels`, with zeros for a definition that `totals` lacks."""
    return {funnel.key: totals.get(funnel.key, [0] * len(funnel.steps)) for funnel in funnels}
