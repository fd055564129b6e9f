"""Writes closed sessions, their referrer links and their host evidence to output buffers."""

from typing import Any, NamedTuple, Self

import numpy as np

from graphmine_stream.datatypes.attributes import BUCKET_COUNT, AssetEvidence, ViewFlag
from graphmine_stream.datatypes.graph import HOST_EVIDENCE_DTYPE, REFERRER_LINK_DTYPE
from graphmine_stream.datatypes.requests import RequestKind
from graphmine_stream.datatypes.schema import Granularity
from graphmine_stream.datatypes.sessions import (
    SESSION_SCHEMA,
    SESSION_VERDICT_LABELS,
    ClosedSessions,
    SessionVerdict,
)
from graphmine_stream.jit.decorators import inline_unsigned
from graphmine_stream.jit.records import copy_record
from graphmine_stream.primitives.array_types import (
    NONE,
    AnyArray,
    Int32Array,
    Int64Array,
    UInt32Array,
    UInt64Array,
)
from graphmine_stream.primitives.string_array import StringArray
from graphmine_stream.sessionization.bot_heuristics import classify_session
from graphmine_stream.sessionization.boundaries import SessionParameters, find_next_session
from graphmine_stream.sessionization.embedded import (
    MAX_DIRECTORY_COUNT,
    mark_embedded_requests,
    mark_referrer,
)
from graphmine_stream.sessionization.name_marks import NAME_MARK_DTYPE, is_root_page
from graphmine_stream.sessionization.records import DerivedKind
from graphmine_stream.sessionization.steps import StepBuffers, write_steps
from graphmine_stream.sessionization.traffic_sources import assign_sources

_SESSION_DTYPE = SESSION_SCHEMA.build_record_dtype(Granularity.ROW)
# Indices into `EmitterBuffers.sizes`.
_SESSION_COUNT, _LINK_COUNT, _EVIDENCE_COUNT, _EMBEDDED_COUNT, _SERIAL = range(5)
# The kinds that only `order_requests` and `mark_referrer` read, unless they have ViewFlag.NON_GET.
_PASSIVE_KIND_MASK = (
    1 << RequestKind.ASSET | 1 << RequestKind.FOLLOW_UP | 1 << DerivedKind.DUPLICATE
)


class ClosedBatch(NamedTuple):
    """The result of closing sessions. The links and the evidence are those of the kept ones."""

    sessions: ClosedSessions
    links: AnyArray  # REFERRER_LINK_DTYPE
    link_clients: UInt32Array  # by link: the client and the visitor of its page view
    link_visitors: UInt64Array
    host_evidence: AnyArray  # HOST_EVIDENCE_DTYPE
    verdict_counts: dict[str, int]  # of kept and dropped sessions, by label
    dropped_sessions: ClosedSessions
    embedded_count: int  # the lines that the parser counted as page views, but were embedded


class EmitterBuffers(NamedTuple):
    """The output arrays and the workspace of `emit_sessions`."""

    sessions: AnyArray  # _SESSION_DTYPE
    offsets: Int64Array  # by session: the index of its first page view and of its first event
    steps: StepBuffers
    links: AnyArray
    link_clients: UInt32Array
    link_visitors: UInt64Array
    host_evidence: AnyArray
    sizes: Int64Array
    marks: AnyArray  # workspace: see `name_marks`
    directories: Int64Array  # workspace of `mark_embedded_requests`
    last_session: Int32Array  # workspace, by page id: the last session with it, counted from 1

    @classmethod
    def allocate_buffers(cls, request_count: int, name_count: int) -> Self:
        """Allocate for the worst case. Memory that is never written does not become resident."""
        offsets = np.empty((request_count + 1, 2), np.int64)
        offsets[0] = 0
        return cls(
            np.empty(request_count, _SESSION_DTYPE),
            offsets,
            StepBuffers.allocate_buffers(request_count),
            np.empty(request_count, REFERRER_LINK_DTYPE),
            np.empty(request_count, np.uint32),
            np.empty(request_count, np.uint64),
            np.empty(request_count, HOST_EVIDENCE_DTYPE),
            sizes=np.zeros(5, np.int64),
            marks=np.zeros(name_count + 1, NAME_MARK_DTYPE),
            directories=np.empty(MAX_DIRECTORY_COUNT, np.int64),
            last_session=np.zeros(name_count, np.int32),
        )

    def build_batch(self, names: StringArray) -> ClosedBatch:
        """Return the rows written so far. Their name ids index `names`."""
        session_count, link_count = self.sizes[_SESSION_COUNT], self.sizes[_LINK_COUNT]
        offsets, event_offsets = map(np.array, self.offsets[: session_count + 1].T)
        tables = (
            self.sessions[:session_count],
            self.steps.views[: offsets[-1]],
            self.steps.events[: event_offsets[-1]],
        )
        columns = {name: table[name].copy() for table in tables for name in table.dtype.names or ()}
        sessions = ClosedSessions(offsets=offsets, event_offsets=event_offsets, **columns)
        assign_sources(sessions, names)
        verdict_counts = np.bincount(sessions.verdict, minlength=len(SessionVerdict))
        dropped_sessions = sessions.take_sessions(np.flatnonzero(sessions.verdict))
        if dropped_sessions.size:
            sessions = sessions.take_sessions(np.flatnonzero(sessions.verdict == 0))
        return ClosedBatch(
            sessions,
            self.links[:link_count],
            self.link_clients[:link_count],
            self.link_visitors[:link_count],
            self.host_evidence[: self.sizes[_EVIDENCE_COUNT]],
            dict(zip(SESSION_VERDICT_LABELS, verdict_counts.tolist(), strict=True)),
            dropped_sessions,
            int(self.sizes[_EMBEDDED_COUNT]),
        )


@inline_unsigned
def take_serial(output: EmitterBuffers) -> int:
    """Return a new serial number for `output.marks`."""
    output.sizes[_SERIAL] += 1
    return int(output.sizes[_SERIAL])


@inline_unsigned
def emit_sessions(
    entries: AnyArray, parameters: SessionParameters, names: StringArray, output: EmitterBuffers
) -> None:
    """Append the sessions in one visitor's ordered `entries`, which end at a session boundary.

    Overwrites `entries`.
    """
    while len(entries):
        first, end, _ = find_next_session(entries, parameters)
        _emit_session(entries[first:end], parameters, names, output)
        entries = entries[end:]


@inline_unsigned
def _remove_passive_requests(entries: AnyArray, marks: AnyArray, serial: int) -> tuple[int, bool]:
    """Mark the referrers, and move the other requests to the front, so later passes are short.

    Return their number, and whether there was an asset.
    """
    count, has_asset = 0, False
    for entry in entries:
        if entry.referrer != NONE:
            mark_referrer(entry, marks, serial)
        has_asset |= entry.kind == RequestKind.ASSET
        is_active = (_PASSIVE_KIND_MASK >> entry.kind & 1 == 0) | (
            entry["flags"] & ViewFlag.NON_GET != 0
        )
        copy_record(entry, entries[count])
        count += is_active
    return count, has_asset


@inline_unsigned
def _emit_session(
    requests: AnyArray, parameters: SessionParameters, names: StringArray, output: EmitterBuffers
) -> None:
    """Append one session with its verdict, unless all of its page views are embedded requests."""
    index, serial = output.sizes[_SESSION_COUNT], take_serial(output)
    session = output.sessions[index]
    active_count, has_asset = _remove_passive_requests(requests, output.marks, serial)
    entries, has_view = requests[:active_count], False
    mark_embedded_requests(entries, names, output.marks, serial, output.directories)
    for entry in entries:
        if entry.kind == RequestKind.VIEW:
            if not has_view:
                _write_first_view_columns(entry, session)
            session.end, has_view = entry.time // 1000, True
        is_embedded = entry.kind == DerivedKind.EMBEDDED
        has_asset |= is_embedded
        output.sizes[_EMBEDDED_COUNT] += is_embedded and (entry.status < 300 or entry.status == 304)
    if not has_view:
        return
    if has_asset:
        session.assets = AssetEvidence.LOADED.value
    first_view, first_event = output.offsets[index, 0], output.offsets[index, 1]
    steps = output.steps
    session_steps = StepBuffers(steps.views[first_view:], steps.events[first_event:], steps.times)
    view_count, event_count = write_steps(
        entries, session.start, names, output.marks, serial, session_steps
    )
    output.offsets[index + 1, 0] = first_view + view_count
    output.offsets[index + 1, 1] = first_event + event_count
    output.sizes[_SESSION_COUNT] += 1
    session.verdict = SessionVerdict.KEPT.value
    if parameters.drop_bots:
        session.verdict = classify_session(entries, steps.times[:view_count], session, names).value
    if session.verdict == SessionVerdict.KEPT:
        _emit_links(entries, session.end, names, output)


@inline_unsigned
def _write_first_view_columns(view: Any, session: Any) -> None:
    session.start, session.referrer_host = view.time // 1000, view.referrer_host
    session.client, session.forwarded, session.agent = view.client, view.forwarded, view.agent
    session.device, session.browser, session.source = view.device, view.browser, view.source
    session.campaign, session.country = view.campaign, view.country
    session.bucket = view.visitor % np.uint64(BUCKET_COUNT)
    # State format 1 and version 1 of the parsed topic have neither a status nor asset requests.
    session.assets = (AssetEvidence.NOT_LOADED if view.status else AssetEvidence.UNKNOWN).value


@inline_unsigned
def _emit_links(
    entries: AnyArray, end_seconds: int, names: StringArray, output: EmitterBuffers
) -> None:
    """Append a link for each page view with a referrer.

    A referrer that names an earlier page of the session is also evidence that its host is the
    site's own. The root page is no evidence, because other sites send `/` as their referrer path.
    """
    sizes, last_evidence_host = output.sizes, NONE
    for view in entries:
        if view.kind != RequestKind.VIEW:
            continue
        if view.referrer != NONE:
            link = output.links[sizes[_LINK_COUNT]]
            link.host, link.source, link.target = view.referrer_host, view.referrer, view.page
            link.end = end_seconds
            output.link_clients[sizes[_LINK_COUNT]] = view.client
            output.link_visitors[sizes[_LINK_COUNT]] = view.visitor
            sizes[_LINK_COUNT] += 1
            if (
                output.last_session[view.referrer] == sizes[_SESSION_COUNT]
                and link.host != last_evidence_host
                and not is_root_page(names, view.referrer)
            ):
                evidence = output.host_evidence[sizes[_EVIDENCE_COUNT]]
                evidence.visitor, evidence.host, evidence.end = view.visitor, link.host, end_seconds
                sizes[_EVIDENCE_COUNT] += 1
                last_evidence_host = link.host
        output.last_session[view.page] = sizes[_SESSION_COUNT]
