"""Turns log text into sessions, with a fixed pseudonym key."""

import json

from graphmine_stream.io.log_loader import FIXED_WALL_TIME, create_window_view
from graphmine_stream.pipeline.ingest import Pipeline
from graphmine_stream.serialization.session_writer import encode_session_lines
from graphmine_stream.sessionization.settings import SessionSettings
from graphmine_stream.windowing.graph_builder import SiteGraphBuilder
from tests.support.builders.log_lines import SampleRequest, build_line, create_parser

SITE = "https://shop.example"


def sessionize_lines(text, drop_bots=True, **parser_settings):
    """Return the `WindowView` of the log `text`, and the pipeline's statistics."""
    pipeline = Pipeline(SessionSettings(drop_bots=drop_bots), None)
    pipeline.ingest_batch(create_parser(**parser_settings).parse_lines(text), "", FIXED_WALL_TIME)
    pipeline.close_all_sessions()
    return create_window_view(pipeline, SiteGraphBuilder((), None)), pipeline.get_stats()


def decode_session_lines(window):
    """Return the objects that `sessions` prints for `window`."""
    return [json.loads(line) for line in b"".join(encode_session_lines(window)).splitlines()]


def format_line(second, target, referrer="-", suffix="", **fields):
    """Return a line at `second` after the sample's time. A `referrer` path is on SITE."""
    referrer = SITE + referrer if referrer.startswith("/") else referrer
    second += SampleRequest().second
    return build_line(second=second, target=target, referrer=referrer, **fields) + suffix


def build_session(*lines, **settings):
    (session,) = decode_session_lines(sessionize_lines("\n".join(lines).encode(), **settings)[0])
    return session
