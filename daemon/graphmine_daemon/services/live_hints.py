"""Connect ingested requests to the online hint evaluation, the HTTP handlers and MQTT."""

import asyncio
import time
from collections import Counter

from graphmine_daemon.config.schema import Config
from graphmine_daemon.runtime.counters import Counters
from graphmine_daemon.runtime.status import Role, RuntimeStatus
from graphmine_daemon.services.hint_backoff import watch_origin
from graphmine_daemon.services.ingest import IngestProcessor
from graphmine_daemon.sources.base import FetchResult
from graphmine_stream.datatypes.requests import Requests
from graphmine_stream.hints.arms import Arm, assign_arm
from graphmine_stream.hints.backoff import OriginMonitor
from graphmine_stream.hints.delivery import is_deliverable
from graphmine_stream.hints.evaluation.online import OnlineEvaluator
from graphmine_stream.pipeline.live_hints import LiveHintGenerator
from graphmine_stream.pipeline.live_state import LiveHintState
lazy from graphmine_daemon.mqtt.publisher import HintPublisher

# In unread messages, or bytes of files. Above it, live hints are skipped so that ingest catches up.
MAX_LIVE_HINT_LAG = 5_000


async def serve_live_hints(
    config: Config, ingest: IngestProcessor, status: RuntimeStatus, counters: Counters
) -> None:
    """Score hints as requests arrive, and run the MQTT publisher if enabled, until cancelled."""
    loop = asyncio.get_running_loop()
    publisher = HintPublisher(config.mqtt, status, counters) if config.mqtt.host else None
    scores: Counter[str] = Counter()
    state = LiveHintState(config.sessions.timeout)
    evaluator = OnlineEvaluator(scores, config.sessions.timeout)
    generator = LiveHintGenerator(ingest.pipeline, evaluator, state)
    monitor = OriginMonitor(config.privacy.min_visitors)
    has_key = status.role != Role.MINER or config.privacy.key
    status.live_hints = state, ingest.visitor_hasher if has_key else None

    def on_requests(requests: Requests, fetch_result: FetchResult) -> None:
        """Runs on the ingest thread."""
        now, settings = time.time(), status.config.hints
        monitor.record_requests(requests, now)
        if sum(fetch_result.lag.values()) <= MAX_LIVE_HINT_LAG:
            policy = None if settings.mode == "off" else status.hints
            is_publishing = bool(
                config.mqtt.live
                and status.is_mqtt_connected
                and policy
                and is_deliverable(policy, settings)
            )
            visitor_hints = generator.process_batch(requests, policy, now, is_publishing)
            counters.set_hint_scores(scores)
            if publisher and is_publishing and visitor_hints:
                visitor_hints = [
                    entry
                    for entry in visitor_hints
                    if assign_arm(entry.visitor, settings.holdout) is not Arm.HOLDOUT
                ]
                loop.call_soon_threadsafe(publisher.enqueue_live_hints, visitor_hints)

    ingest.add_listener(on_requests)
    async with asyncio.TaskGroup() as tasks:
        tasks.create_task(watch_origin(monitor, status))
        if publisher:
            tasks.create_task(publisher.run())
