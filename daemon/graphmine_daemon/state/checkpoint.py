"""The in-memory form of a checkpoint, and the names of its top-level metadata keys."""

from typing import Any, NamedTuple

from graphmine_stream.primitives.append_buffer import CheckpointBlocks

# These strings are part of the state format. Changing one requires a migration.
PSEUDONYM_KEY_FIELD = "key"  # the generated key in hex; empty if privacy.secret is set
SETTINGS_FIELD = "settings"  # the settings that must not change
POSITIONS_FIELD = "positions"  # where the source resumes
FINGERPRINTS_FIELD = "settings"  # within a miner's positions: the settings of its parsed lines
PARSED_POSITIONS_FIELD = "parsed"  # within a miner's positions: those in the parsed topic
PARSER_FIELD = "reader"  # the log parser's state
FUNNELS_FIELD = "funnels"  # the totals of [[funnels]]; it may be absent
PREFETCHING_FIELD = "prefetching"  # prefetch totals and the settings served; it may be absent
PIPELINE_FIELD = "pipeline"  # the pipeline's state, other than its arrays


class Checkpoint(NamedTuple):
    """All that is needed to resume: JSON-serializable `metadata`, and arrays by block key."""

    metadata: dict[str, Any]
    blocks: CheckpointBlocks

    @property
    def file_names(self) -> set[str]:
        """The names of the partition files that belong to the checkpoint."""
        window = self.metadata.get(PIPELINE_FIELD, {}).get("window", {})
        return {entry["file"] for entry in window.get("files", ())}
