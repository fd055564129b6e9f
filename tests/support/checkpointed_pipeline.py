"""A pipeline on a state directory, as the daemon combines them, for tests of partition files."""

import contextlib

from graphmine_daemon.state.checkpoint import PIPELINE_FIELD, Checkpoint
from graphmine_daemon.state.checkpoint_store import CheckpointStore
from graphmine_stream.pipeline.ingest import Pipeline
from graphmine_stream.sessionization.settings import SessionSettings
from graphmine_stream.settings import Duration
from graphmine_stream.windowing.settings import WindowSettings
from tests.support.builders.requests import NOW_SECONDS, START_SECONDS, build_batch, count_sessions
from tests.support.reference.sessionization import Request

SESSIONS_PER_HOUR = 10


def list_hour_sessions(hour):
    """Return the pages of each session of `hour`. The last page of each is unique."""
    return [("/", f"/{index % 3}", f"/{hour}/{index}") for index in range(SESSIONS_PER_HOUR)]


class CheckpointedPipeline(contextlib.AbstractContextManager):
    """Resumes from the last checkpoint of `directory`. `next_hour` is the source's position."""

    def __init__(self, directory, **settings):
        self.store = CheckpointStore(directory)
        self.pipeline = Pipeline(
            SessionSettings(drop_bots=False),
            WindowSettings(**{"duration": Duration("3h"), "partition_size": 7} | settings),
            directory=self.store.partition_directory,
        )
        self.next_hour = 0
        with contextlib.ExitStack() as cleanup:
            cleanup.push(self)
            if checkpoint := self.store.load_checkpoint():
                self.pipeline.restore_state(checkpoint.metadata[PIPELINE_FIELD], checkpoint.blocks)
                self.next_hour = checkpoint.metadata["next_hour"]
            cleanup.pop_all()

    def __exit__(self, *_):
        self.store.close()

    def ingest_hours(self, hour_count=1):
        for hour in range(self.next_hour, self.next_hour + hour_count):
            start = START_SECONDS + hour * 3_600
            requests = [
                Request(start + 100 * visitor + step, visitor, page)
                for visitor, pages in enumerate(list_hour_sessions(hour))
                for step, page in enumerate(pages)
            ]
            self.pipeline.ingest_batch(build_batch(requests), "", NOW_SECONDS)
            self.pipeline.close_all_sessions()
            self.pipeline.clock.time_ms = (start + 3_599) * 1000
            self.pipeline.advance_time({"": 0}, False, NOW_SECONDS)
            self.next_hour = hour + 1

    def create_checkpoint(self):
        metadata, blocks = self.pipeline.export_state()
        return Checkpoint({PIPELINE_FIELD: metadata, "next_hour": self.next_hour}, blocks)

    def save_checkpoint(self):
        self.store.save_checkpoint(self.create_checkpoint())

    def count_sessions(self):
        return count_sessions(self.pipeline.freeze_window())

    def list_files(self):
        return sorted(self.store.partition_directory.path.glob("*"))
