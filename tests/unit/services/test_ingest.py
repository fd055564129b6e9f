"""The checkpoint metadata and the failure handling of `IngestProcessor`."""

import time

import pytest

from graphmine_daemon.config.loader import apply_overrides
from graphmine_daemon.config.schema import Config
from graphmine_daemon.runtime.counters import Counters
from graphmine_daemon.runtime.health import HealthChecks, ParseFailureMonitor
from graphmine_daemon.runtime.status import RuntimeStatus
from graphmine_daemon.services.ingest import IngestProcessor
from graphmine_daemon.services.prefetch_monitor import PrefetchMonitor
from graphmine_daemon.sources.base import FetchResult
from graphmine_stream.errors import UserError
from graphmine_stream.settings import Secret
from tests.support.builders.hints import format_log_line
from tests.support.builders.requests import NOW_SECONDS, build_batch
from tests.support.reference.sessionization import Request


def create_processor(checkpoint=None, source_name="files", **overrides):
    config = apply_overrides(Config(), overrides)
    return IngestProcessor(
        config, source_name, checkpoint, RuntimeStatus(), Counters(), ParseFailureMonitor()
    )


def test_checkpoint_metadata_has_stable_keys():
    metadata = create_processor().create_checkpoint().metadata
    expected = ["key", "settings", "positions", "reader", "pipeline", "funnels", "prefetching"]
    assert list(metadata) == expected
    assert len(bytes.fromhex(metadata["key"])) == 16
    assert metadata["settings"] == {
        "source": "files",
        "log.visitor_field": "",
        "pages.keep_query": [],
        "sessions.timeout": "1800s",
        "sessions.max_pages": Config().sessions.max_pages,
        "sessions.split": Config().sessions.split,
        "privacy.secret": "",
    }


def test_generated_key_is_restored_and_configured_key_is_not_stored():
    checkpoint = create_processor().create_checkpoint()
    restored_metadata = create_processor(checkpoint).create_checkpoint().metadata
    assert restored_metadata["key"] == checkpoint.metadata["key"]
    processor = create_processor(privacy={"secret": Secret("open-sesame")})
    assert processor.create_checkpoint().metadata["key"] == ""


def test_changed_source_is_rejected():
    checkpoint = create_processor().create_checkpoint()
    with pytest.raises(UserError, match="source was 'files' and is now 'topic logs'"):
        create_processor(checkpoint, "topic logs")


def test_partially_applied_fetch_is_never_checkpointed():
    processor = create_processor()
    processor.add_listener(lambda *_: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        processor.apply_fetch(FetchResult([("stream", b"line\n")], {}, {"stream": 0}, True), 1.0)
    with pytest.raises(RuntimeError, match="partially applied"):
        processor.create_checkpoint()


def test_listener_receives_the_requests_of_all_streams_at_once():
    processor, calls = create_processor(), []
    processor.add_listener(
        lambda requests, _: calls.append(processor.pipeline.names.get_strings(requests.page))
    )
    chunks = [(name, build_batch([Request(NOW_SECONDS, 1, f"/{name}")])) for name in "abc"]
    chunks[:0] = [(name, format_log_line(1, NOW_SECONDS, f"/{name}").encode()) for name in "xy"]
    chunks.insert(3, ("z", format_log_line(1, NOW_SECONDS, "/z").encode()))
    for count in (len(chunks), 0):
        processor.apply_fetch(FetchResult(chunks[:count], {}, {}, True), NOW_SECONDS)
    assert calls == [["/x", "/y", "/a", "/z", "/b", "/c"]]


def test_reload_ends_the_serving_period_at_its_own_time(monkeypatch):
    status = RuntimeStatus()
    monkeypatch.setattr(time, "time", lambda: 1_000)
    monitor = PrefetchMonitor({}, status)
    monkeypatch.setattr(time, "time", lambda: 1_010)
    status.publish_config(apply_overrides(status.config, {"hints": {"holdout": 0.5}}))
    expected = ((1_000, 1_010, ("on", 0.05)), (1_011, 1_010, ("on", 0.5)))
    assert monitor.export_state()["periods"] == expected


def test_each_suspected_outage_is_reported_while_it_lasts(caplog):
    processor, health, now = create_processor(), HealthChecks(), NOW_SECONDS
    warning_codes = []
    for is_shipping in (True, False, True, False):
        for _ in range(100):
            now += 4
            chunks = [("a", build_batch([Request(now, 1, "/a")]))] if is_shipping else []
            processor.apply_fetch(FetchResult(chunks, {}, {"a": 0}, True), now)
            health.set_warnings(processor.warnings)
        warning_codes.append(list(health.warnings))
    assert warning_codes == [[], ["suspected_outage"]] * 2
    assert caplog.text.count("its shipper may be down") == 2


def test_parser_state_is_restored_from_the_checkpoint():
    checkpoint = create_processor().create_checkpoint()
    parser_state = {"w3c_fields": {"a": "date clock uri"}, "repeated_hour": {"a": [7, 5]}}
    checkpoint.metadata["reader"] = parser_state
    assert create_processor(checkpoint).create_checkpoint().metadata["reader"] == parser_state
