"""Caches the classification of user agents, so that Python handles each distinct one once."""

from collections import Counter

import numpy as np

from graphmine_stream.parsing.classifier.agent_classifier import AgentClassifier
from graphmine_stream.parsing.limits import ParserLimit
from graphmine_stream.parsing.line_record import MAX_CHUNK_LINES, Field, LineRecordArray
from graphmine_stream.primitives.array_types import ByteArray

MAX_AGENT_COUNT = 100_000
"""Above this many entries the cache is cleared, which changes no result."""

# Columns of `UserAgentCache.table`.
AGENT_HASH_COLUMN = 0  # the lookup key; 0 marks an empty slot
AGENT_DIGEST_COLUMN = 1  # the first 8 bytes of the SHA-256 of the decoded user agent
AGENT_REASON_COLUMN = 2  # Reason.PAGE_VIEW for a browser, and otherwise the reason to skip it
AGENT_CLASS_COLUMN = 3  # a browser's `Device << 8 | Browser`; 0 if no user agent is logged

_AGENT_FIELD = Field.USER_AGENT.value  # NumPy converts an enum member far more slowly


class UserAgentCache:
    """A hash table of user agents that the parser kernel shares with Python.

    The kernel reserves a slot for each new user agent, and `classify_new_agents` fills it in.
    Each time the table is cleared, `limits_reached[ParserLimit.AGENTS]` is incremented.
    """

    def __init__(self, limits_reached: Counter[str], classifier: AgentClassifier) -> None:
        self.table = np.zeros((2 << MAX_AGENT_COUNT.bit_length(), 4), np.int64)
        self._entry_count = 0
        self._limits_reached = limits_reached
        self._classifier = classifier

    def classify_new_agents(
        self, text: ByteArray, records: LineRecordArray, line_mask: int
    ) -> None:
        """Fill the reserved slots. `line_mask` has a bit for the first record of each new agent."""
        line_mask %= 1 << MAX_CHUNK_LINES  # the kernel's mask is signed
        self._entry_count += line_mask.bit_count()
        spans, field_masks = records["spans"][:, _AGENT_FIELD], records["field_mask"]
        styles, slots = records["style"], records["agent_slot"]
        while line_mask:
            index = line_mask.bit_length() - 1
            line_mask ^= 1 << index
            start, end = spans[index].tolist()
            has_agent = field_masks.item(index) >> _AGENT_FIELD & 1
            logged_agent = bytes(text.data[start:end]) if has_agent else None
            entry = self._classifier.classify_agent(logged_agent, styles.item(index))
            self.table[slots.item(index), AGENT_DIGEST_COLUMN:] = [*map(int, entry)]
        if self._entry_count > MAX_AGENT_COUNT:
            # Clear only the keys: the current chunk's records still read the other columns.
            self.table[:, AGENT_HASH_COLUMN] = self._entry_count = 0
            self._limits_reached[ParserLimit.AGENTS] += 1
