"""The per-session rules equal their reference implementations, however the requests arrive."""

from collections import Counter
from random import Random

import pytest

from graphmine_stream.datatypes.attributes import AssetEvidence
from graphmine_stream.datatypes.sessions import ClosedSessions
from graphmine_stream.sessionization.forward_references import split_closed_sessions
from graphmine_stream.sessionization.settings import SessionSettings
from graphmine_stream.settings import Duration
from tests.support.builders.requests import (
    add_rule_evidence,
    generate_requests,
    ingest_with_restarts,
)
from tests.support.reference import session_rules as rules
from tests.support.reference import sessionization as reference


def describe_stored_sessions(sessions, names):
    """Yield a tuple of each session's columns, as `describe_reference_session` returns it."""
    for index in range(sessions.size):
        session = sessions.slice_sessions(index, index + 1)
        parents, event_parents = (
            tuple(None if parent < 0 else parent for parent in column.tolist())
            for column in (session.find_parents(), session.event_parent)
        )
        yield (
            tuple(names.get_strings(session.pages)),
            (*(session.start[0] + session.seconds).tolist(), int(session.end[0])),
            parents,
            tuple(zip(names.get_strings(session.event_page), event_parents, strict=True)),
            bool(session.assets[0] == AssetEvidence.LOADED),
        )


def describe_reference_session(session):
    times = [view.time for view in (*rules.get_arrivals(session.views), session.views[-1])]
    parents, failures = map(tuple, rules.find_parents(session))
    pages = reference.get_pages(session.views)
    return pages, tuple(times), parents, failures, rules.has_asset(session)


@pytest.mark.parametrize("seed", range(20))
def test_sessions_match_reference_implementation(seed):
    rng = Random(seed)
    requests = add_rule_evidence(rng, generate_requests(rng, 200, 4, rng.choice([20, 100])))
    max_pages = rng.choice([10, 1_000])
    settings = SessionSettings(Duration("10m"), Duration("5m"), max_pages)
    pipeline = ingest_with_restarts(rng, requests, settings)
    sessions = ClosedSessions.concatenate_all(list(pipeline.freeze_window().parts))

    expected = reference.build_sessions(requests, 600, max_pages)
    kept = [session for session in expected if rules.classify_session(session) == "kept"]
    assert any(session.has_embedded for session in kept) and len(kept) < len(expected)
    actual = Counter(describe_stored_sessions(sessions, pipeline.names))
    descriptions = Counter(map(describe_reference_session, kept))
    assert actual == descriptions, f"{actual - descriptions}\n{descriptions - actual}"
    assert pipeline.get_stats().sessions == Counter(map(rules.classify_session, expected))

    references = list(describe_stored_sessions(split_closed_sessions(sessions), pipeline.names))
    assert Counter(pages for pages, *_ in references) == Counter(
        path
        for pages, _, parents, *_ in descriptions.elements()
        for path in rules.follow_parents(pages, parents)
    )

    def count_failed_links(described_sessions):
        return Counter(
            (None if parent is None else pages[parent], page)
            for pages, _, _, failures, _ in described_sessions
            for page, parent in failures
        )

    assert count_failed_links(references) == count_failed_links(descriptions.elements())
