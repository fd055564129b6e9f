"""The names of the parser's limits, and the limit on its state by stream."""

from enum import StrEnum

MAX_STREAM_COUNT = 4096


class ParserLimit(StrEnum):
    """The values are metric label values and checkpoint keys."""

    AGENTS = "agents"
    W3C_STREAMS = "w3c_streams"


def store_stream_state[State](states: dict[str, State], stream: str, state: State) -> bool:
    """Store `state`. Return whether that evicted the least recently stored of too many streams."""
    states.pop(stream, None)
    states[stream] = state
    if is_exceeded := len(states) > MAX_STREAM_COUNT:
        del states[next(iter(states))]
    return is_exceeded
