"""An MQTT client that reconnects with exponential backoff."""

import asyncio
import logging
import secrets
import socket
from collections.abc import Awaitable, Callable

import aiomqtt

from graphmine_daemon.config.mqtt import MqttSettings
from graphmine_daemon.mqtt.connection import NO_CONNACK_MESSAGE, MqttConnection
from graphmine_daemon.tls import create_tls_context

logger = logging.getLogger(__name__)

MIN_RETRY_DELAY_SECONDS = 0.25
MAX_RETRY_DELAY_SECONDS = 10
KEEPALIVE_SECONDS = 20

_UNSUPPORTED_VERSION = "Unsupported protocol version"
# The settings to check, by the name of a CONNACK reason code.
_SETTINGS_BY_REASON = frozendict(
    {
        "Client identifier not valid": "mqtt.client_id",
        "Bad user name or password": "mqtt.username and mqtt.password",
        "Not authorized": "mqtt.username, mqtt.password, mqtt.cert_file and mqtt.client_id",
    }
)


class ReconnectingClient:
    """Maintains a connection to the broker that the [mqtt] settings specify."""

    def __init__(self, settings: MqttSettings, client_id_suffix: str = "") -> None:
        """Does not connect. Raises `UserError` if a certificate or key cannot be loaded.

        A second program that reads the same settings extends `mqtt.client_id` by
        `client_id_suffix`, since a broker disconnects one of two clients with the same id.
        """
        self._settings = settings
        tls_files = settings.ca_file, settings.cert_file, settings.key_file
        self._tls_context = create_tls_context("mqtt", *tls_files) if settings.tls else None
        random_id = f"graphmine{secrets.token_hex(7)}"  # any broker accepts 23 letters and digits
        self._client_id = settings.client_id + client_id_suffix if settings.client_id else random_id
        self._protocol = aiomqtt.ProtocolVersion.V5

    async def run_forever(self, on_connected: Callable[[MqttConnection], Awaitable[None]]) -> None:
        """Await `on_connected(client)` on each new connection, until cancelled.

        An `MqttError` causes a reconnection and is logged, unless it repeats the previous error.
        Any other exception propagates.
        """
        broker = f"the MQTT broker at {self._settings.host}, port {self._settings.port}"
        delay_seconds, last_error = MIN_RETRY_DELAY_SECONDS, ""
        while True:
            try:
                async with self._create_client() as client:
                    logger.info("Connected to %s", broker)
                    delay_seconds, last_error = MIN_RETRY_DELAY_SECONDS, ""
                    await on_connected(client)
            except* aiomqtt.MqttError as errors:
                error = str(errors.exceptions[0])
                # Some brokers refuse version 5 by closing the connection. That may be transient.
                is_refused = error == NO_CONNACK_MESSAGE or error.endswith(_UNSUPPORTED_VERSION)
                if is_refused and self._protocol == aiomqtt.ProtocolVersion.V5:
                    self._protocol = aiomqtt.ProtocolVersion.V311
                elif error == NO_CONNACK_MESSAGE:
                    self._protocol = aiomqtt.ProtocolVersion.V5
                if keys := _SETTINGS_BY_REASON.get(error.partition("] ")[2]):
                    error += f"; check {keys}"
                if error != last_error:
                    logger.warning("No connection to %s; retrying: %s", broker, error)
                last_error = error
            await asyncio.sleep(delay_seconds)
            delay_seconds = min(2 * delay_seconds, MAX_RETRY_DELAY_SECONDS)

    def _create_client(self) -> MqttConnection:
        return MqttConnection(
            self._settings.host,
            self._settings.port,
            username=self._settings.username or None,
            password=self._settings.password.value or None,
            identifier=self._client_id,
            protocol=self._protocol,
            tls_context=self._tls_context,
            keepalive=KEEPALIVE_SECONDS,
            socket_options=[(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)],
        )
