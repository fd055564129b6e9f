"""Decides whether a logged user agent is skipped, and finds its digest, device and browser."""

import fnmatch
import functools
import hashlib
import re
from collections.abc import Iterable
from urllib.parse import unquote_to_bytes

from graphmine_stream.datatypes.line_outcomes import Reason
from graphmine_stream.parsing.classifier.bots import MAX_AGENT_LENGTH, is_bot, normalize_versions
from graphmine_stream.parsing.classifier.devices import (
    classify_browser,
    classify_device,
    zero_versions,
)
from graphmine_stream.parsing.line_record import Style
from graphmine_stream.primitives.byte_spans import encode_word

_BACKSLASH_ESCAPE = re.compile(rb'\\x([0-9a-fA-F]{2})|\\(["\\])')


class AgentClassifier:
    """Classifies user agents. Thread-safe; parsers that share one also share its caches."""

    def __init__(self, excluded_patterns: Iterable[str]) -> None:
        """`excluded_patterns` is `log.exclude_agents`."""
        # Only * is special, so the other characters of fnmatch are escaped.
        self._excluded_patterns = [
            "*" + re.sub(r"[?\[]", r"[\g<0>]", pattern.lower()) + "*"
            for pattern in excluded_patterns
        ]
        self._is_bot = functools.lru_cache(maxsize=4096)(is_bot)
        self._classify_browser_agent = functools.lru_cache(maxsize=4096)(_classify_browser_agent)
        self._classify_text = functools.lru_cache(maxsize=4096)(self._classify_uncached_text)

    def classify_agent(self, logged_agent: bytes | None, style: int) -> tuple[int, Reason, int]:
        """Return the digest, reason and class. `logged_agent` is None if the field is absent."""
        agent = _decode_agent((logged_agent or b"").strip(), style)
        digest = encode_word(hashlib.sha256(agent).digest()[:8])
        if not agent:
            is_optional = logged_agent is None or style & Style.AGENT_OPTIONAL
            return digest, Reason.PAGE_VIEW if is_optional else Reason.NO_AGENT, 0
        for pattern in self._excluded_patterns:
            if fnmatch.fnmatchcase(agent.decode(errors="replace").lower(), pattern):
                return digest, Reason.EXCLUDED_VISITOR, 0
        return digest, *self._classify_text(agent[:MAX_AGENT_LENGTH].decode("latin-1"))

    def _classify_uncached_text(self, text: str) -> tuple[Reason, int]:
        if self._is_bot(normalize_versions(text)):
            return Reason.BOT, 0
        return Reason.PAGE_VIEW, self._classify_browser_agent(zero_versions(text))


def _classify_browser_agent(agent: str) -> int:
    """Return the value of `AGENT_CLASS_COLUMN`."""
    return classify_device(agent) << 8 | classify_browser(agent)


def _decode_agent(logged_agent: bytes, style: int) -> bytes:
    """Reverse the log format's escaping, and return the header value that the client sent."""
    if logged_agent == b"-":
        return b""
    if style & Style.PERCENT_ENCODED:
        return unquote_to_bytes(logged_agent.replace(b"%2520", b" "))
    if style & Style.PLUS_FOR_SPACE:
        return logged_agent.replace(b"+", b" ")
    return _BACKSLASH_ESCAPE.sub(
        lambda match: match[2] or bytes.fromhex(match[1].decode()), logged_agent
    )
