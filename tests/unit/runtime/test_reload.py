"""What a reload applies, refuses and logs."""

import logging
import os
import re
from pathlib import Path

import pytest

from graphmine_daemon.config.loader import load_config
from graphmine_daemon.runtime.reload import ConfigReloader
from graphmine_daemon.runtime.status import RuntimeStatus

CONFIG_TEXT = '[hints]\nnever = ["/a"]\n[http]\ntoken = "first-token-of-the-test"\n'


@pytest.fixture
def config_path(tmp_path, caplog):
    caplog.set_level(logging.INFO)
    (tmp_path / "config.toml").write_text(CONFIG_TEXT)
    return tmp_path / "config.toml"


@pytest.fixture
def status(config_path):
    return RuntimeStatus(config=load_config(config_path))


async def reload_config(status, path):
    await ConfigReloader(status, path, lambda: load_config(path)).reload_config()


async def test_reloadable_keys_are_applied_and_the_others_named(status, config_path, caplog):
    previous = status.config
    config_path.write_text(
        CONFIG_TEXT.replace("/a", "/b").replace("first", "second")
        + '[sessions]\ntimeout = "5m"\n[[funnels]]\nname = "buy"\nsteps = ["/", "/cart"]\n'
    )
    await reload_config(status, config_path)
    assert (status.config.hints.never, status.config.funnels[0].name) == (("/b",), "buy")
    for name in ("metrics", "http", "sessions"):
        assert getattr(status.config, name) is getattr(previous, name)
    assert caplog.messages == [
        f"Reloaded {config_path}. Applied: hints.never, funnels",
        "These changes need a restart: sessions.timeout, http.token",
    ]


async def test_unchanged_file_with_every_default_changes_nothing(config_path, caplog):
    config_path.write_text((Path(__file__).parents[3] / "config.toml").read_text())
    status = RuntimeStatus(config=load_config(config_path))
    previous_hints = status.config.hints
    await reload_config(status, config_path)
    assert status.config.hints is previous_hints
    assert caplog.messages == [f"Reloaded {config_path}. Applied: no change"]


@pytest.mark.parametrize(
    ("content", "expected_message"),
    [
        (b"[metrics]\ntop_arcs = 1\n[hints]\nlimit = 0", "hints.limit: must be between"),
        (b'[hints]\nnever = []\n[window]\npartition_size = "x"', "window.partition_size"),
        (b"[hints]\nnevr = []", "did you mean hints.never"),
        (b"[hints", "cannot read .* as TOML"),
        ("[hints]".encode("utf-16"), "not UTF-8"),
    ],
)
async def test_invalid_file_changes_nothing(status, config_path, caplog, content, expected_message):
    previous = status.config
    config_path.write_bytes(content)
    await reload_config(status, config_path)
    assert status.config is previous
    assert re.search(f"(?s)previous settings remain.*{expected_message}", caplog.text)


async def test_missing_file_or_pipe_changes_nothing(status, config_path, caplog):
    previous = status.config
    config_path.unlink()
    await reload_config(status, config_path)
    os.mkfifo(config_path)
    await reload_config(status, config_path)
    await reload_config(status, None)
    assert status.config is previous
    assert caplog.text.count("is missing, or is not a regular file") == 2
    assert "started without --config" in caplog.text
