"""Generates requests, and converts between them and the pipeline's arrays."""

from collections import Counter

import numpy as np

from graphmine_stream.datatypes.attributes import Source, ViewFlag
from graphmine_stream.datatypes.requests import RequestBatch, RequestKind, Requests, ResourceHint
from graphmine_stream.pipeline.ingest import Pipeline
from graphmine_stream.primitives.array_types import NONE
from graphmine_stream.primitives.string_array import StringArray
from tests.support.reference.sessionization import Request

START_SECONDS = 1_700_000_000 // 3_600 * 3_600  # the timestamp at which test traffic begins
NOW_SECONDS = 2_000_000_000.0  # a wall-clock time after all test traffic
_KINDS = {
    "view": RequestKind.VIEW,
    "prefetch": RequestKind.PREFETCH,
    "follow-up": RequestKind.FOLLOW_UP,
    "robots.txt": RequestKind.ROBOTS_TXT,
    "login": RequestKind.LOGIN_ATTEMPT,
    "asset": RequestKind.ASSET,
    "post": RequestKind.NON_GET,
    "comment": RequestKind.COMMENT_POST,
    "failed": RequestKind.FAILED_VIEW,
}


def build_batch(requests):
    """Encode `Request` tuples as a batch. A request's client is the low 32 bits of its visitor."""
    ids = {None: NONE}
    for request in requests:
        for name in (request.page, request.referrer, request.referrer_host):
            ids.setdefault(name, len(ids) - 1)
    times = np.array([request.time * 1000 for request in requests], np.int64)
    visitors = np.array([request.visitor for request in requests], np.uint64)
    kinds = np.array([_KINDS[request.kind] for request in requests], np.uint8)
    columns = Requests.from_columns(
        time=times,
        visitor=visitors,
        client=visitors.astype(np.uint32),
        page=np.array([ids[request.page] for request in requests], np.int32),
        referrer=np.array([ids[request.referrer] for request in requests], np.int32),
        referrer_host=np.array([ids[request.referrer_host] for request in requests], np.int32),
        kind=kinds,
        flags=(kinds == RequestKind.VIEW) * ViewFlag.EXACT
        | np.isin(kinds, (RequestKind.NON_GET, RequestKind.COMMENT_POST)) * ViewFlag.NON_GET,
        status=[request.status for request in requests],
        source=[Source.DIRECT if request.status else Source.UNKNOWN for request in requests],
        resource=[ResourceHint[(request.resource or "none").upper()] for request in requests],
    )
    line_counts = Counter({("page_view", ""): len(requests)})
    return RequestBatch(columns, StringArray.from_strings(list(ids)[1:]), times, line_counts)


def count_sessions(window):
    """Return the sessions of a `FrozenWindow` or `WindowView` as a multiset of page tuples."""
    return Counter(
        tuple(window.names.get_strings(part.pages[part.offsets[index] : part.offsets[index + 1]]))
        for part in window.parts
        for index in range(part.size)
    )


def get_named_arcs(window):
    """Return the arcs of a `WindowView` as a set of (source, target) names."""
    sources, targets = map(window.names.get_strings, (window.graph.sources, window.graph.targets))
    return set(zip(sources, targets, strict=True))


def generate_requests(rng, session_count, hours, visitor_count=60, prefetches=False):
    """Return random requests in time order. The pages and links change from hour to hour."""
    requests = []
    for _ in range(session_count):
        time, visitor = START_SECONDS + rng.randrange(hours * 3_600), rng.randrange(visitor_count)
        hour = (time - START_SECONDS) // 3_600
        pages = ["/", "/a", "/b", "/c", "/d", f"/news/{hour // 3}", f"/once/{rng.random()}"]
        referrer, host = rng.choice([(None, None), ("/", "search.example")])
        for _ in range(rng.randint(1, 8)):
            page = rng.choice(pages)
            is_linked = referrer and (pages.index(page) + len(referrer) + hour // 4) % 3
            request = Request(time, visitor, page, *((referrer, host) if is_linked else ()))
            if prefetches and rng.random() < 0.3:
                prefetch_time = time - rng.choice([0, 5, 301])
                requests.append(request._replace(time=prefetch_time, kind="prefetch"))
                request = Request(
                    time, visitor, None, rng.choice([page, "/"]), "shop.example", "follow-up"
                )
            requests.append(request)
            referrer, host = page, "shop.example"
            time += rng.choice([0, 0, 1, 30, 30, 200, 599, 600])
    return sorted(requests, key=lambda request: request.time)


def add_rule_evidence(rng, requests):
    """Return `requests` with statuses, assets, embedded requests, errors, bots and resent lines."""
    result = []
    for request in (request._replace(status=200) for request in requests):
        result.append(request)
        if request.kind == "view" and rng.random() < 0.4:
            result += _generate_consequences(rng, request)
    result += rng.sample(result, len(result) // 20)
    return sorted(result, key=lambda request: request.time)


def _generate_consequences(rng, view):
    """Return the requests of one randomly chosen behavior that follows `view`."""

    def build_request(delay, page, kind="view", **fields):
        request = Request(view.time + delay, view.visitor, page, view.page, "shop.example", kind)
        return request._replace(**{"status": 200} | fields)

    unlinked = {"referrer": None, "referrer_host": None}
    delay, interval = rng.choice([0, 1, 5, 6, 14, 15, 400]), rng.choice([0.3, 0.6, 0.8, 20])
    images = [f"/{rng.choice(['image', 'media'])}/{index}" for index in range(rng.randint(1, 4))]
    crawled = [(1 + int(i * interval), f"/crawled-{i}") for i in range(rng.choice([3, 8, 15]))]
    behaviors = [
        (8, [build_request(delay + rng.randrange(3), None, "asset") for _ in range(3)]),
        (4, [build_request(delay + rng.randrange(3), image) for image in images]),
        (1, [build_request(delay, f"/tab-{index}", resource="document") for index in range(3)]),
        (1, [build_request(delay, "/thumb/80x80", resource="image")]),
        (
            1,
            [
                build_request(delay, None, "asset", referrer="/old"),
                build_request(delay, "/x", referrer="/old"),
            ],
        ),
        (3, [build_request(delay, rng.choice(["/gone", "/image/9"]), "failed", status=404)]),
        (2, [build_request(delay, None, "comment", status=302)]),
        (2, [build_request(delay, None, "post", status=303)]),
        (2, [view._replace(time=view.time + 200 * step) for step in range(1, 9)]),
        (0.3, [build_request(delay, None, "robots.txt")]),
        (0.5, [build_request(delay + step, None, "login") for step in range(rng.choice([1, 5]))]),
        (1, [build_request(time, page, **unlinked) for time, page in crawled]),
        (0.5, [build_request(time, page, referrer=page) for time, page in crawled]),
    ]
    weights, request_lists = zip(*behaviors, strict=True)
    return rng.choices(request_lists, weights)[0]


def distribute_requests(rng, requests, stream_count, lateness_seconds):
    """Assign `requests` to random streams, each up to `lateness_seconds` out of order."""
    shuffled = sorted(requests, key=lambda request: request.time + rng.uniform(0, lateness_seconds))
    streams = {f"stream-{index}": [] for index in range(stream_count)}
    for request in shuffled:
        rng.choice(list(streams.values())).append(request)
    return streams


def ingest_with_restarts(rng, requests, settings):
    """Deliver `requests` in random batches and streams, and restore the state at random points."""
    pipeline, now = Pipeline(settings, None), NOW_SECONDS
    streams = distribute_requests(rng, requests, rng.randint(1, 4), lateness_seconds=300)
    while lagging_streams := [name for name, unread in streams.items() if unread]:
        name, batch_size = rng.choice(lagging_streams), rng.choice([1, 5, 60])
        now += 1
        pipeline.ingest_batch(build_batch(streams[name][:batch_size]), name, now)
        del streams[name][:batch_size]
        pipeline.advance_time({name: len(unread) for name, unread in streams.items()}, True, now)
        if rng.random() < 0.05:
            state, pipeline = pipeline.export_state(), Pipeline(settings, None)
            pipeline.restore_state(*state)
    assert pipeline.get_stats().window_sessions, "the watermark closed no session"
    pipeline.close_all_sessions()
    return pipeline
