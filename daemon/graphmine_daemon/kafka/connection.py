"""Client options, connection setup, and classification of errors as transient or fatal."""

import contextlib
import ssl
from collections.abc import AsyncIterator, Awaitable, Iterator
from typing import Any

from aiokafka import AIOKafkaClient, errors

from graphmine_daemon.config.sources import KafkaSettings
from graphmine_daemon.kafka.oauth import TokenRefusedError, get_token_provider
from graphmine_daemon.kafka.protocol import probe_brokers
from graphmine_daemon.timeouts import run_with_timeout
from graphmine_daemon.tls import create_tls_context
from graphmine_stream.errors import UserError

CLOSE_TIMEOUT_SECONDS = 2

# Errors that no retry can resolve, each with the action that the operator must take.
_FATAL_ERROR_REMEDIES: dict[type[Exception], str] = {
    errors.SaslAuthenticationFailed: "check kafka.username and kafka.password",
    TokenRefusedError: "check it, kafka.oauth_client_id, oauth_client_secret and oauth_scope",
    errors.UnsupportedSaslMechanismError: "choose another kafka.sasl_mechanism",
    errors.IllegalSaslStateError: "this port does not use SASL; check kafka.security_protocol",
    ssl.SSLCertVerificationError: "check kafka.ca_file and the names in kafka.bootstrap_servers",
    errors.TopicAuthorizationFailedError: "grant this user access to the topic",
    errors.GroupAuthorizationFailedError: "grant this user Read on the group kafka.group_id",
    errors.TransactionalIdAuthorizationFailed: (
        "grant this user Write on the transactional ids that start with kafka.group_id"
    ),
    errors.MessageSizeTooLargeError: "raise the topic's max.message.bytes to Kafka's default",
}


def build_client_options(settings: KafkaSettings) -> dict[str, Any]:
    """Return the keyword arguments that aiokafka's client, consumer, producer and admin share.

    Raises UserError if a certificate or key file cannot be loaded.
    """
    return {"bootstrap_servers": settings.servers, **_build_connection_options(settings)}


def _build_connection_options(settings: KafkaSettings) -> dict[str, Any]:
    uses_tls = settings.security_protocol.endswith("SSL")
    tls_files = settings.ca_file, settings.cert_file, settings.key_file
    uses_oauth = settings.sasl_mechanism == "OAUTHBEARER"
    return {
        "client_id": "graphmine-stream",
        "request_timeout_ms": settings.request_timeout.milliseconds,
        "security_protocol": settings.security_protocol,
        "ssl_context": create_tls_context("kafka", *tls_files) if uses_tls else None,
        "sasl_mechanism": settings.sasl_mechanism,
        "sasl_plain_username": settings.username,
        "sasl_plain_password": settings.password.value,
        "sasl_oauth_token_provider": get_token_provider(settings) if uses_oauth else None,
    }


@contextlib.asynccontextmanager
async def connect_client(settings: KafkaSettings) -> AsyncIterator[AIOKafkaClient]:
    """Yield a bootstrapped client, and close it on exit.

    If no broker accepts a connection, raises the OSError or KafkaError that states the cause.
    """
    await probe_brokers(settings.servers, _build_connection_options(settings))
    client = AIOKafkaClient(**build_client_options(settings))
    try:
        await client.bootstrap()
        yield client
    finally:
        await run_best_effort(client.close())


async def run_best_effort(
    operation: Awaitable[object], timeout_seconds: float = CLOSE_TIMEOUT_SECONDS
) -> None:
    """Await `operation` for at most `timeout_seconds`, suppressing OSError and KafkaError.

    For operations whose failure is harmless, such as closing a connection to a hung broker.
    """
    await run_with_timeout(operation, timeout_seconds, suppress=(OSError, errors.KafkaError))


def describe_transient_error(error: Exception, settings: KafkaSettings) -> str:
    """Return a status message for an error that a retry may resolve.

    Raises UserError, with the remedy, if `error` is fatal.
    """
    if isinstance(error, UserError):
        raise error
    cause = str(error) or type(error).__name__
    message = f"Kafka at {', '.join(settings.servers)}: {cause}"
    if remedy := _FATAL_ERROR_REMEDIES.get(type(error)):
        is_login_error = isinstance(error, errors.SaslAuthenticationFailed)
        if is_login_error and settings.sasl_mechanism == "OAUTHBEARER":
            remedy = "the broker rejects the token; check its expiry, issuer, audience and scope"
        raise UserError(f"{message}; {remedy}") from error
    if isinstance(error, TimeoutError | errors.RequestTimedOutError):
        message += f"; no response within kafka.request_timeout ({settings.request_timeout!r})"
    elif isinstance(error, OSError | errors.KafkaConnectionError):
        message += "; check the broker, kafka.bootstrap_servers and kafka.security_protocol"
    # Transient if the other program has just stopped and its session has not expired yet.
    if isinstance(error, errors.InconsistentGroupProtocolError):
        message += "; another program or --role uses kafka.group_id: stop it or use another group"
    return message


@contextlib.contextmanager
def translate_kafka_errors(settings: KafkaSettings) -> Iterator[None]:
    """Convert OSError and KafkaError to UserError, for one-shot commands that do not retry."""
    try:
        yield
    except (OSError, errors.KafkaError) as error:
        raise UserError(describe_transient_error(error, settings)) from error
