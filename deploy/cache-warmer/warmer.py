"""A cache warmer: fetches from one origin the pages that graphmine-stream hints over MQTT.

Run it in the Python environment of graphmine-stream. It reads the broker settings from the same
config.toml and GRAPHMINE_MQTT__ environment variables as the daemon.
"""

import asyncio
import contextlib
import logging
import sys
import time
from collections import OrderedDict
from pathlib import Path
from typing import Annotated

import aiohttp
import aiomqtt
import typer
from yarl import URL

from graphmine_daemon.config.loader import load_config
from graphmine_daemon.config.schema import Config
from graphmine_daemon.mqtt.client import ReconnectingClient
from graphmine_daemon.mqtt.messages import (
    HintMessage,
    decode_message,
    format_page_topic_filter,
    format_visitor_topic_filter,
)
from graphmine_stream.errors import UserError
from graphmine_stream.hints.url_safety import UrlSafetyFilter

logger = logging.getLogger("warmer")

USER_AGENT = "graphmine-stream-warmer/1"  # the daemon skips requests with this user agent
MAX_TRACKED_PAGES = 10_000  # for pending and for fetched pages; on overflow the oldest is evicted
REQUEST_TIMEOUT_SECONDS = 10
IDLE_POLL_SECONDS = 0.02


class CacheWarmer:
    """Fetches the hinted pages of `host`, each at most once per `refetch_seconds`."""

    def __init__(
        self, config: Config, host: str, min_probability: float, refetch_seconds: float
    ) -> None:
        self._config = config
        self._host = host
        self._min_probability = min_probability
        self._refetch_seconds = refetch_seconds
        self._safety_filter = UrlSafetyFilter(config.hints.never, config.pages.keep_query)
        # Monotonic timestamps by page, oldest first.
        self._pending: OrderedDict[str, float] = OrderedDict()
        self._fetched: OrderedDict[str, float] = OrderedDict()

    async def run(self, origin: URL, requests_per_second: float) -> None:
        """Receive hints and fetch their pages from `origin`, until cancelled."""
        client = ReconnectingClient(self._config.mqtt, client_id_suffix="-warmer")
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(client.run_forever(self._receive_hints))
            tasks.create_task(self._fetch_pages(origin, requests_per_second))

    async def _receive_hints(self, client: aiomqtt.Client) -> None:
        prefix = self._config.mqtt.topic_prefix
        topic_filters = [format_page_topic_filter(prefix), format_visitor_topic_filter(prefix)]
        await client.subscribe([(topic_filter, 0) for topic_filter in topic_filters])
        page_topics = set()
        self._pending.clear()  # the hints may have been withdrawn while disconnected
        async for message in client.messages:
            if message.topic.matches(topic_filters[0]):
                if message.payload:
                    page_topics.add(message.topic.value)
                else:
                    page_topics.discard(message.topic.value)
                if not page_topics:  # the daemon has withdrawn every hint, as `hints.mode` does
                    self._pending.clear()
            with contextlib.suppress(ValueError):  # a cleared topic, or a foreign payload
                self._enqueue_pages(decode_message(message.payload))

    def _enqueue_pages(self, message: HintMessage) -> None:
        if message.host not in ("", self._host):
            return
        for hint in message.hints:
            if hint.probability >= self._min_probability and self._safety_filter.is_safe(hint.page):
                _record_page(self._pending, hint.page)

    async def _fetch_pages(self, origin: URL, requests_per_second: float) -> None:
        """Fetch pending pages sequentially, the most recently hinted first."""
        headers = {"User-Agent": USER_AGENT, "Accept": "text/html"}
        if self._host != origin.host:
            headers["Host"] = self._host
        async with aiohttp.ClientSession(
            headers=headers,
            cookie_jar=aiohttp.DummyCookieJar(),
            timeout=aiohttp.ClientTimeout(REQUEST_TIMEOUT_SECONDS),
        ) as session:
            while True:
                if page := self._dequeue_page():
                    await _fetch_url(session, origin.join(URL(page, encoded=True)))
                await asyncio.sleep(1 / requests_per_second if page else IDLE_POLL_SECONDS)

    def _dequeue_page(self) -> str | None:
        """Return the newest pending page that was not fetched recently, and mark it as fetched."""
        while self._pending:
            page, _ = self._pending.popitem()
            fetched_at = self._fetched.get(page)
            if fetched_at is None or time.monotonic() - fetched_at >= self._refetch_seconds:
                _record_page(self._fetched, page)
                return page
        return None


def _record_page(timestamps: OrderedDict[str, float], page: str) -> None:
    """Make `page` the newest entry, evicting the oldest beyond MAX_TRACKED_PAGES."""
    timestamps[page] = time.monotonic()
    timestamps.move_to_end(page)
    if len(timestamps) > MAX_TRACKED_PAGES:
        timestamps.popitem(last=False)


async def _fetch_url(session: aiohttp.ClientSession, url: URL) -> None:
    """Request `url` without following redirects. A failure is logged and not retried."""
    try:
        async with session.get(url, allow_redirects=False) as response:
            # A cache may store a response only if the client reads the entire body.
            async for _ in response.content.iter_any():
                pass
        logger.info("%d %s", response.status, url)
    except (aiohttp.ClientError, TimeoutError) as error:
        logger.warning("Cannot fetch %s: %r", url, error)


def main(
    origin: Annotated[str, typer.Argument(help="The cache's origin, e.g. https://example.com.")],
    config_file: Annotated[
        Path | None, typer.Option("--config", "-c", help="The path of config.toml.")
    ] = None,
    host: Annotated[str, typer.Option(help="The site's host, if it is not the origin's.")] = "",
    requests_per_second: Annotated[
        float, typer.Option("--rate", min=0.001, help="Maximum requests per second.")
    ] = 5,
    refetch_seconds: Annotated[
        float, typer.Option("--every", min=0, help="Minimum seconds between fetches of a page.")
    ] = 60,
    min_probability: Annotated[
        float, typer.Option(min=0, max=1, help="Ignore hints with a lower probability.")
    ] = 0.1,
) -> None:
    """Fetch the pages that graphmine-stream hints, so that a cache stores them."""
    logging.basicConfig(level=logging.INFO, format="%(asctime)s %(message)s")
    url, config = URL(origin), load_config(config_file)
    if url.scheme not in ("http", "https") or not url.host or url.path_qs != "/":
        raise UserError(
            f"{origin!r} is not a valid origin; expected a URL such as https://www.example.com"
        )
    if not config.mqtt.host:
        raise UserError("mqtt.host is required; set it in config.toml or as GRAPHMINE_MQTT__HOST")
    warmer = CacheWarmer(config, host.lower() or url.host, min_probability, refetch_seconds)
    asyncio.run(warmer.run(url, requests_per_second))


if __name__ == "__main__":
    app = typer.Typer(add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None)
    app.command()(main)
    try:
        app()
    except UserError as error:
        sys.exit(f"warmer: {error}")
