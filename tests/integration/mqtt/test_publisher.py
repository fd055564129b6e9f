"""The hint publisher, against a Mosquitto broker."""

import copy
import json
import signal
import time
from types import SimpleNamespace

import pytest

from graphmine_daemon.config.loader import load_config
from graphmine_daemon.config.mqtt import MqttSettings
from graphmine_daemon.mqtt import publisher as publisher_module
from graphmine_daemon.mqtt.publisher import HintPublisher
from graphmine_daemon.runtime.counters import Counters
from graphmine_daemon.runtime.status import RuntimeStatus
from graphmine_stream.errors import UserError
from graphmine_stream.hints.settings import HintSettings
from graphmine_stream.parsing.parser import LogParser
from graphmine_stream.pipeline.live_hints import VisitorHints
from graphmine_stream.settings import Secret
from tests.support.builders.hints import (
    append_text,
    build_policy,
    format_closed_sessions,
    format_log_line,
    format_session_lines,
    repeat_session,
)
from tests.support.mqtt_publisher import run_publisher
from tests.support.servers.polling import wait_until_async

pytestmark = pytest.mark.mqtt

PAGE_TOPIC_PREFIX = "graphmine/pages/-/"


def publish_hints(status, sessions):
    """Publish a stub snapshot that has only a hint policy, trained on `sessions`."""
    status.publish_snapshot(SimpleNamespace(hints=build_policy(sessions)))


def build_status(sessions, is_connected=True):
    status = RuntimeStatus()
    publish_hints(status, sessions)
    status.set_source_state({}, is_connected=is_connected)
    return status


async def test_retained_hints_are_updated_and_cleared(mosquitto):
    stable_sessions = repeat_session(50, "/stable", "/b")
    stable_topic = PAGE_TOPIC_PREFIX + "%2Fstable"
    subscriber, counters = mosquitto.subscribe(), Counters()
    status = build_status(
        stable_sessions + repeat_session(9, "/a", "/b") + repeat_session(9, "/c++/#", "/b")
    )
    async with run_publisher(mosquitto, status, counters):
        await wait_until_async(lambda: len(subscriber.messages) == 3)
        assert subscriber.get_hinted_pages()[PAGE_TOPIC_PREFIX + "%2Fc%2B%2B%2F%23"] == ["/b"]
        publish_hints(
            status,
            stable_sessions + repeat_session(1, "/stable", "/b") + repeat_session(9, "/a", "/new"),
        )
        expected = {stable_topic: ["/b"], PAGE_TOPIC_PREFIX + "%2Fa": ["/new"]}
        await wait_until_async(
            lambda: (
                subscriber.get_hinted_pages() == expected and counters.mqtt_messages.total() >= 5
            )
        )
    assert counters.mqtt_messages == {"retained": 4, "cleared": 1}

    for topic, payload in (
        (PAGE_TOPIC_PREFIX + "%2Finvalid", b"\xff"),
        ("graphmine/other", b'{"hints": []}'),
    ):
        subscriber.client.publish(topic, payload, 1, retain=True).wait_for_publish()
    restart_counters = Counters()
    async with run_publisher(mosquitto, build_status(stable_sessions), restart_counters):
        await wait_until_async(lambda: restart_counters.mqtt_messages == {"cleared": 2})
    new_subscriber = mosquitto.subscribe()
    await wait_until_async(
        lambda: new_subscriber.get_hinted_pages() == {stable_topic: ["/b"], "graphmine/other": []}
    )


@pytest.mark.parametrize("mode", ["shadow", "off"])
async def test_mode_clears_retained_hints_even_while_the_source_is_down(mosquitto, mode):
    status, subscriber = build_status(repeat_session(9, "/a", "/b")), mosquitto.subscribe()
    config, expected = status.config, {PAGE_TOPIC_PREFIX + "%2Fa": ["/b"]}
    async with run_publisher(mosquitto, status) as publisher:
        await wait_until_async(lambda: subscriber.get_hinted_pages() == expected)
        status.set_source_state({}, is_connected=False)
        status.config = copy.replace(config, hints=HintSettings(mode=mode))
        publisher.enqueue_live_hints([VisitorHints(1, "", [("/b", 0.5)])])
        await wait_until_async(lambda: subscriber.get_hinted_pages() == {})
        status.set_source_state({}, is_connected=True)
        status.config = config
        await wait_until_async(lambda: subscriber.get_hinted_pages() == expected)
    assert len(subscriber.messages) == 3


async def test_standby_publishes_only_after_it_connects_to_source(mosquitto):
    active_status = build_status(repeat_session(9, "/a", "/b"))
    standby_status = build_status(repeat_session(9, "/x", "/y"), is_connected=False)
    subscriber = mosquitto.subscribe()
    async with run_publisher(mosquitto, standby_status):
        await wait_until_async(lambda: standby_status.is_mqtt_connected)
        async with run_publisher(mosquitto, active_status):
            await wait_until_async(subscriber.get_hinted_pages)
        assert subscriber.get_hinted_pages() == {PAGE_TOPIC_PREFIX + "%2Fa": ["/b"]}
        standby_status.set_source_state({}, is_connected=True)
        await wait_until_async(
            lambda: subscriber.get_hinted_pages() == {PAGE_TOPIC_PREFIX + "%2Fx": ["/y"]}
        )


async def test_live_hints_are_coalesced_in_bounded_queue(mosquitto, monkeypatch):
    monkeypatch.setattr(publisher_module, "MAX_QUEUED_VISITORS", 2)
    status, counters, subscriber = RuntimeStatus(), Counters(), mosquitto.subscribe()
    async with run_publisher(mosquitto, status, counters) as publisher:
        await wait_until_async(lambda: status.is_mqtt_connected)
        for visitor, page in ((1, "/dropped"), (2, "/replaced"), (2, "/b"), (255, "/c")):
            publisher.enqueue_live_hints([VisitorHints(visitor, "a.test", [(page, 0.5)])])
        await wait_until_async(lambda: len(subscriber.messages) >= 2)
    assert [(message.topic, json.loads(message.payload)) for message in subscriber.messages] == [
        (
            f"graphmine/visitors/{pseudonym}",
            {"host": "a.test", "hints": [{"page": page, "probability": 0.5}]},
        )
        for pseudonym, page in (("0000000000000002", "/b"), ("00000000000000ff", "/c"))
    ]
    assert counters.limits_reached == {"mqtt_live_queue": 1}


async def test_tls_and_password_authentication(mosquitto, caplog):
    mosquitto.stop()
    ca_file = str(mosquitto.require_authentication("miner", "right"))
    mosquitto.start()
    settings = {"username": "miner", "password": Secret("right"), "tls": True, "ca_file": ca_file}
    for invalid_settings, expected_error in (
        ({"password": Secret("wrong")}, "authorized"),
        ({"ca_file": ""}, "CERT"),
    ):
        status = RuntimeStatus()
        async with run_publisher(mosquitto, status, **settings | invalid_settings):
            await wait_until_async(lambda error=expected_error: error in caplog.text)
            assert status.is_mqtt_connected is False and "wrong" not in caplog.text
    status, counters = build_status(repeat_session(9, "/a", "/b")), Counters()
    async with run_publisher(mosquitto, status, counters, **settings):
        await wait_until_async(lambda: counters.mqtt_messages["retained"])
    missing_ca = MqttSettings("127.0.0.1", mosquitto.port, tls=True, ca_file=f"{ca_file}.missing")
    with pytest.raises(UserError, match=r"mqtt\.ca_file"):
        HintPublisher(missing_ca, status, counters)


@pytest.mark.slow
def test_daemon_recovers_from_suspended_and_restarted_broker(mosquitto, daemon, tmp_path):
    log_path, secret = tmp_path / "access.log", "a secret for this test only"
    sessions = [
        *repeat_session(30, "/a", "/hub", "/b"),
        *repeat_session(30, "/x", "/hub", "/y", first_client=30),
    ]
    log_path.write_text(format_closed_sessions(sessions))
    settings = {"mqtt__host": "127.0.0.1", "mqtt__port": mosquitto.port, "mqtt__live": "true"}
    miner = daemon("run", log_path, privacy__secret=secret, **settings)
    config = load_config(None, {"privacy": {"secret": Secret(secret)}})
    parser = LogParser(config.log, config.pages, config.privacy.key)

    def assert_hints_published(client):
        """Expect retained hints, and live hints for a current session but not a replayed one."""
        get_hinted_pages = mosquitto.subscribe().get_hinted_pages
        miner.wait_until(lambda: get_hinted_pages().get(PAGE_TOPIC_PREFIX + "%2Fa") == ["/hub"])
        append_text(log_path, format_session_lines(client + 1, time.time() - 600, "/a", "/hub"))
        lines = format_session_lines(client, time.time() - 10, "/x", "/hub")
        append_text(log_path, lines)
        visitor = parser.parse_lines(lines.encode()).requests.visitor[0]
        visitor_topic = f"graphmine/visitors/{visitor:016x}"
        miner.wait_until(lambda: visitor_topic in get_hinted_pages())
        assert get_hinted_pages()[visitor_topic][0] == "/y"
        assert [topic for topic in get_hinted_pages() if "/visitors/" in topic] == [visitor_topic]

    assert_hints_published(100)
    mosquitto.process.send_signal(signal.SIGSTOP)
    for first_client in range(1_000, 4_000, 1_000):
        clients = range(first_client, first_client + 1_000)
        lines = "".join(format_log_line(client, time.time(), "/x") for client in clients)
        append_text(log_path, lines)
        miner.wait_for_metric(
            "graphmine_lines_total", lambda count: count == log_path.read_text().count("\n")
        )
    mosquitto.process.kill()
    mosquitto.stop()
    miner.wait_for_metric("graphmine_mqtt_connected", lambda value: value == 0)
    mosquitto.start()
    assert_hints_published(200)
    assert miner.stop() == 0 and "Traceback" not in miner.read_log()
