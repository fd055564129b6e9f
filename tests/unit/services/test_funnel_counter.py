"""The configured funnels: their settings, and their totals across checkpoints."""

import json

import pytest

from graphmine_daemon.config.loader import load_config
from graphmine_daemon.runtime.health import ParseFailureMonitor
from graphmine_daemon.services.ingest import IngestProcessor
from graphmine_daemon.sources.base import FetchResult
from graphmine_daemon.state.checkpoint import FUNNELS_FIELD, Checkpoint
from graphmine_stream.errors import UserError
from tests.support.builders.metrics import build_state

FUNNEL = '[[funnels]]\nname = "buy"\nsteps = ["/", "/café/*", "/"]\nwithin = "5m"\n'


def load_text(tmp_path, text):
    (tmp_path / "config.toml").write_text(text)
    return load_config(tmp_path / "config.toml")


def start_processor(config, checkpoint=None):
    state = build_state()
    state.status.config, monitor = config, ParseFailureMonitor()
    return IngestProcessor(
        config, "files", checkpoint, state.status, state.counters, monitor
    ), state


def ingest_visits(processor, hour):
    visits = [["/", "/caf%C3%A9/1", "/"], ["/", "/caf%C3%A9/2"], ["/"], ["/other"]]
    text = "".join(
        f"192.0.2.{client} - - [05/Oct/2026:{hour}:0{minute}:00 +0000] "
        f'"GET {page} HTTP/1.1" 200 5\n'
        for client, pages in enumerate(visits)
        for minute, page in enumerate(pages)
    )
    fetch_result = FetchResult(
        chunks=[("log", text.encode())], positions={}, lag={}, connected=True
    )
    processor.apply_fetch(fetch_result, 2e9)
    processor.pipeline.close_all_sessions()


def test_totals_are_published_when_checkpointed_and_survive_a_restart(tmp_path):
    config = load_text(tmp_path, FUNNEL)
    processor, state = start_processor(config)
    ingest_visits(processor, 10)
    assert list(state.status.funnel_totals.values()) == [0, 0, 0]
    metadata, blocks = processor.create_checkpoint()
    ingest_visits(processor, 12)  # lost in the crash
    processor.funnels.publish_totals(metadata[FUNNELS_FIELD])
    assert list(state.status.funnel_totals.values()) == [3, 2, 1]

    metadata = json.loads(json.dumps(metadata))
    processor, state = start_processor(config, Checkpoint(metadata, dict(blocks)))
    assert (
        b'graphmine_funnel_sessions_total{funnel="buy",step="/ (2)"} 1.0' in state.render_metrics()
    )
    ingest_visits(processor, 12)
    assert list(processor.create_checkpoint().metadata[FUNNELS_FIELD].values()) == [[6, 4, 2]]

    changed_config = load_text(tmp_path, FUNNEL.replace("5m", "1m"))
    _, state = start_processor(changed_config, Checkpoint(metadata, dict(blocks)))
    assert list(state.status.funnel_totals.values()) == [0, 0, 0]


def test_reload_keeps_unchanged_funnels_and_resets_redefined_ones(tmp_path):
    def publish_totals():
        processor.funnels.publish_totals(processor.create_checkpoint().metadata[FUNNELS_FIELD])
        return list(state.status.funnel_totals.values())

    second_funnel = FUNNEL.replace("buy", "second")
    processor, state = start_processor(load_text(tmp_path, FUNNEL + second_funnel))
    ingest_visits(processor, 10)
    state.status.config = load_text(tmp_path, FUNNEL + second_funnel.replace("5m", "1m"))
    assert publish_totals() == [3, 2, 1, 0, 0, 0]
    ingest_visits(processor, 12)
    assert publish_totals() == [6, 4, 2, 3, 2, 0]
    state.status.config = load_text(tmp_path, "")
    assert publish_totals() == []


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (FUNNEL * 2, "funnels: use each name once"),
        (FUNNEL.replace("[[funnels]]", "[funnels]"), r"a line \[\[funnels\]\]"),
        (FUNNEL.replace("within", "withn"), "did you mean funnels.within"),
        (FUNNEL.replace('"/café/*"', '"cart"'), "'cart' must start with /"),
        ('[[funnels]]\nname = "a"\nsteps = ["/"]', "funnels.steps: name 2 to 16 pages"),
    ],
)
def test_invalid_funnel_is_rejected(tmp_path, text, message):
    with pytest.raises(UserError, match=message):
        load_text(tmp_path, text)
