"""Classifies user agents as browsers or bots, using crawlerdetect's list of patterns."""

import functools
import re
from collections import defaultdict

from crawlerdetect.crawlerdetect import get_compiled_exclusions_regex
from crawlerdetect.providers.crawlers import data as bot_patterns

MAX_AGENT_LENGTH = 1024
"""Characters of a user agent beyond this length are ignored."""

_BROWSER_PREFIX = re.compile(r"Mozilla/\d\S* |Opera[/ ]|UCWEB/|MQQBrowser/")
# These name libraries, such as libwww, that the list takes for bots.
_SMALL_BROWSER_PREFIX = re.compile(r"Lynx/|E?Links |ELinks/|w3m/|Dillo/|NetSurf/")
# Conventions by which a program identifies itself, whether or not it is listed yet.
_BOT_CONVENTIONS = re.compile(
    r"https?://|[ ;(]\+[\w-]+\.[a-z]|\w@[\w-]+\.[a-z]{2}"  # a contact address
    r"|compatible; ?(?! |msie|konqueror|opera|icab|omniweb|trident|netfront|windows)"
    r"|safari/[\d.]+; \w"  # a clause after a complete browser agent
    r"|-(?:user|agent)(?:/|$)|powershell/"
    r"|synthetic|playwright|puppeteer|cypress/|selenium|webdriver|catchpoint|checkly|thousandeyes"
)
_WORD = re.compile("[a-z]{2,}")
_NON_LITERAL_SYNTAX = re.compile(r"\\.|\[[^]]*\]|.[?*{]")
_REGEX_GROUP = re.compile(r"\(.*\)")
_ANCHOR = re.compile(r"(?<![\[\\])[$^]")
_VERSION = re.compile(r"/\d[\d.]*(?![^ ;)])")


def normalize_versions(agent: str) -> str:
    """Replace each product version in `agent` with 1, so that results can be cached.

    Most user agents differ only in their versions, and no listed pattern requires a specific one.
    """
    return _VERSION.sub("/1", agent[:MAX_AGENT_LENGTH])


def is_bot(agent: str) -> bool:
    """Return whether `agent` lacks a browser prefix, identifies a program or is a listed bot."""
    agent = agent[:MAX_AGENT_LENGTH].strip()
    if _BOT_CONVENTIONS.search(agent.lower()):
        return True
    if _SMALL_BROWSER_PREFIX.match(agent):
        return False
    return not _BROWSER_PREFIX.match(agent) or is_listed_bot(agent)


def is_listed_bot(agent: str) -> bool:
    """Return whether one of crawlerdetect's patterns matches `agent`.

    Its 1,400 patterns are slow to compile and to run, so a pattern is tried only if its longest
    literal word occurs in `agent`.
    """
    words = [*_WORD.findall(agent.lower()), ""]
    patterns = {
        pattern
        for candidates in map(_find_candidate_patterns, words)
        for pattern in candidates
        if _compile_pattern(pattern, is_anchored=False).search(agent)
    }
    if not patterns:
        return False
    remainder = get_compiled_exclusions_regex().sub("", agent)
    return any(
        _compile_pattern(pattern, is_anchored=True).search(remainder) for pattern in patterns
    )


@functools.cache
def _compile_pattern(pattern: str, *, is_anchored: bool) -> re.Pattern[str]:
    """Removing the exclusions can move a match to either end, so a first test has no anchors."""
    if not is_anchored:
        pattern = _ANCHOR.sub("", pattern)
    return re.compile(pattern.removeprefix(r"[a-z0-9\-_]*"), re.IGNORECASE)


@functools.lru_cache(maxsize=65_536)
def _find_candidate_patterns(word: str) -> tuple[str, ...]:
    """Return the patterns whose keyword occurs in `word`; for "", those that have no keyword."""
    index = _build_pattern_index()
    bigrams = {word[offset : offset + 2] for offset in range(len(word) - 1)} or {""}
    return tuple(
        pattern
        for bigram in bigrams
        for keyword, pattern in index.get(bigram, ())
        if keyword in word
    )


@functools.cache
def _build_pattern_index() -> dict[str, list[tuple[str, str]]]:
    """Return (keyword, pattern) pairs, keyed by the first two letters of the keyword.

    Every match of a pattern contains one of its keywords. A pattern with alternatives is indexed
    under each of its words, and any other under its longest required word.
    """
    index = defaultdict(list)
    for pattern in bot_patterns:
        literal = _NON_LITERAL_SYNTAX.sub(" ", pattern.lower().replace(")?", ") "))
        outside_groups = _REGEX_GROUP.sub(" ", literal)
        required_words = _WORD.findall(outside_groups)
        if not required_words or "|" in outside_groups:
            keywords = _WORD.findall(literal) or [""]
        else:
            keywords = [max(required_words, key=len)]
        for keyword in keywords:
            index[keyword[:2]].append((keyword, pattern))
    return index
