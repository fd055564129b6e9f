"""One MQTT connection. The only user of the private parts of aiomqtt and paho.

aiomqtt discards the reason code of a PUBACK, and waits for its timeout if the broker closes the
connection instead of accepting it. paho makes a system call and builds several objects for each
message, and each system call releases the GIL, which a busy thread then holds. That
doubles the 99th percentile latency of live hints, so a batch of them is written at once.
"""

import asyncio
import math
from collections.abc import Sequence
from typing import Any, override

import aiomqtt
from paho.mqtt.client import MQTT_ERR_SUCCESS, PUBLISH, MQTTv5
from paho.mqtt.reasoncodes import ReasonCode
from paho.mqtt.subscribeoptions import SubscribeOptions

NO_CONNACK_MESSAGE = (
    "the broker closed the connection without accepting it; check mqtt.port, mqtt.tls, "
    "mqtt.cert_file and mqtt.client_id"
)


class MqttConnection(aiomqtt.Client):
    """An aiomqtt client that exposes why a connection or a publication was refused."""

    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        self._acknowledgements: dict[int, asyncio.Future[ReasonCode]] = {}

    async def subscribe_without_echo(self, topic_filter: str) -> str | None:
        """Subscribe at QoS 0, and return the broker's reason if it refuses.

        With MQTT 5, the broker does not send back the messages of this connection.
        """
        options = SubscribeOptions(noLocal=True) if self._client.protocol == MQTTv5 else None
        (result,) = await self.subscribe(topic_filter, options=options)
        return str(result) if getattr(result, "is_failure", False) else None

    async def publish_acknowledged(self, topic: str, payload: bytes, *, retain: bool) -> str | None:
        """Publish at QoS 1. Return the broker's reason if it refuses, which needs MQTT 5.

        Raises `MqttError` if the connection has failed or no acknowledgement arrives in time.
        """
        message = self._client.publish(topic, payload, qos=1, retain=retain)
        if message.rc != MQTT_ERR_SUCCESS:
            raise aiomqtt.MqttCodeError(message.rc, "Could not publish message")
        future = self._acknowledgements[message.mid] = asyncio.get_running_loop().create_future()
        try:
            reason = await self._wait_for(future, timeout=None)
        finally:
            del self._acknowledgements[message.mid]
        return str(reason) if reason.is_failure else None

    async def publish_unacknowledged(self, messages: Sequence[tuple[str, bytes]]) -> None:
        """Publish (topic, payload) pairs at QoS 0, and return once all have been written.

        There is no timeout: the keepalive detects an unresponsive broker. Messages are written in
        order, so only the last is awaited; it raises `MqttError` if the connection has failed.
        """
        if len(messages) > 1:
            # With the packet type 0, paho writes the bytes and runs no callback.
            self._client._packet_queue(0, self._encode_packets(messages[:-1]), 0, 0)
        if messages:
            await self.publish(*messages[-1], timeout=math.inf)

    def _encode_packets(self, messages: Sequence[tuple[str, bytes]]) -> bytearray:
        """Return a PUBLISH packet of QoS 0 for each (topic, payload) pair, concatenated."""
        properties = b"\0" if self._client.protocol == MQTTv5 else b""  # an empty list
        packets = bytearray()
        for topic, payload in messages:
            name = topic.encode()
            body = b"".join((len(name).to_bytes(2), name, properties, payload))
            packets.append(PUBLISH)
            self._client._pack_remaining_length(packets, len(body))
            packets += body
        return packets

    @override
    def _on_publish(
        self, client: Any, userdata: Any, mid: int, reason_code: ReasonCode, properties: Any
    ) -> None:
        if (future := self._acknowledgements.get(mid)) and not future.done():
            future.set_result(reason_code)
        super()._on_publish(client, userdata, mid, reason_code, properties)

    @override
    def _on_disconnect(
        self,
        client: Any,
        userdata: Any,
        flags: Any,
        reason_code: ReasonCode,
        properties: Any = None,
    ) -> None:
        if not self._connected.done():
            self._connected.set_exception(aiomqtt.MqttError(NO_CONNACK_MESSAGE))
        super()._on_disconnect(client, userdata, flags, reason_code, properties)
