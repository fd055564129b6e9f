"""A Mosquitto broker that refuses a client or its messages: the log names the cause."""

import asyncio
from types import SimpleNamespace

import pytest

from graphmine_daemon.config.mqtt import MqttSettings
from graphmine_daemon.mqtt.client import ReconnectingClient
from graphmine_daemon.runtime.counters import Counters
from graphmine_daemon.runtime.status import RuntimeStatus
from graphmine_stream.hints.settings import HintSettings
from graphmine_stream.pipeline.live_hints import VisitorHints
from graphmine_stream.settings import Secret
from tests.support.mqtt_publisher import run_publisher
from tests.support.servers.polling import wait_until_async

pytestmark = pytest.mark.mqtt


async def wait_for_connection(broker, **settings):
    status = RuntimeStatus()
    async with run_publisher(broker, status, **settings):
        await wait_until_async(lambda: status.is_mqtt_connected)


def restart_broker(broker, *directives):
    broker.stop()
    broker.extra_directives = directives
    broker.start()


async def test_generated_client_id_is_not_empty(mosquitto):
    restart_broker(mosquitto, "allow_zero_length_clientid false")
    await wait_for_connection(mosquitto)


async def test_refused_client_id_is_named_and_can_be_configured(mosquitto, caplog):
    restart_broker(mosquitto, "clientid_prefixes shop-")
    async with run_publisher(mosquitto, RuntimeStatus()):
        await wait_until_async(lambda: "mqtt.client_id" in caplog.text)
    await wait_for_connection(mosquitto, client_id="shop-1")


async def test_client_certificate(mosquitto, caplog):
    certificate = str(mosquitto.require_authentication("graphmine", "secret"))
    restart_broker(mosquitto, f"cafile {certificate}", "require_certificate true")
    settings = {"tls": True, "ca_file": certificate}
    settings |= {"username": "graphmine", "password": Secret("secret")}
    async with run_publisher(mosquitto, RuntimeStatus(), **settings):
        await wait_until_async(lambda: "mqtt.cert_file" in caplog.text)
    settings |= {"cert_file": certificate, "key_file": str(mosquitto.directory / "key")}
    await wait_for_connection(mosquitto, **settings)


async def test_denied_messages_are_logged_and_not_counted_as_sent(mosquitto, caplog, monkeypatch):
    access_list = mosquitto.directory / "acl"
    access_list.write_text("topic read #\n")
    restart_broker(mosquitto, f"acl_file {access_list}")
    messages = {"graphmine/pages/-/a": b"{}"}
    monkeypatch.setattr("graphmine_daemon.mqtt.publisher.build_page_messages", lambda *_: messages)
    monkeypatch.setattr(
        RuntimeStatus, "hints", SimpleNamespace(source_pages=(), settings=HintSettings())
    )
    status, counters = RuntimeStatus(), Counters()
    async with run_publisher(mosquitto, status, counters) as publisher:
        status.set_source_state({}, is_connected=True)
        await wait_until_async(lambda: counters.mqtt_messages)
        publisher.enqueue_live_hints([VisitorHints(visitor, "", []) for visitor in range(3)])
        await wait_until_async(lambda: counters.mqtt_messages.total() == 4)
    assert counters.mqtt_messages == {"denied": 4}
    assert "refuses messages to graphmine/pages/#: Not authorized" in caplog.text
    assert "refuses messages to graphmine/visitors/#: Not authorized" in caplog.text


@pytest.mark.parametrize("sends_refusal", [True, False])
async def test_broker_without_mqtt_5_is_used_with_version_3(sends_refusal):
    async def accept_version_3(reader, writer):
        protocol_level = (await reader.read(200))[8]
        if protocol_level == 4 or sends_refusal:
            writer.write(bytes([0x20, 2, 0, protocol_level != 4]))  # CONNACK; 1 refuses the version
            await reader.read(200)
        writer.close()

    is_connected = asyncio.Event()

    async def record_connection(_):
        is_connected.set()

    async with await asyncio.start_server(accept_version_3, "127.0.0.1") as server:
        client = ReconnectingClient(MqttSettings(*server.sockets[0].getsockname()))
        task = asyncio.create_task(client.run_forever(record_connection))
        await wait_until_async(is_connected.is_set)
        task.cancel()
        server.abort_clients()
