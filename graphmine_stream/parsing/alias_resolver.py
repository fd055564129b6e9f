"""Applies `pages.aliases` to a single name, with the parser's own matching function."""

from collections.abc import Mapping

from graphmine_stream.jit.decorators import kernel
from graphmine_stream.parsing.classifier.page_rules import PageRules, compile_page_rules
from graphmine_stream.parsing.encoder.aliases import resolve_page_alias
from graphmine_stream.parsing.fields.urls import MAX_PAGE_BYTES
from graphmine_stream.parsing.settings import PageSettings
from graphmine_stream.primitives.array_types import NONE, ByteArray
from graphmine_stream.primitives.hashing import to_padded_array


class AliasResolver:
    """Immutable, so any thread may use it."""

    def __init__(self, aliases: Mapping[str, str]) -> None:
        self._rules = compile_page_rules(PageSettings(aliases=aliases), seed=0)

    def resolve_page(self, name: str) -> str:
        """Return the page that the normalized `name` stands for, or `name`. A goal has no alias.

        As in the parser, the path is matched first, and then the whole name.
        """
        path, separator, query = name.partition("?")
        for text, rest in [(path, separator + query), (name, "")] if name.startswith("/") else ():
            encoded = text.encode()
            buffer = to_padded_array(encoded.ljust(MAX_PAGE_BYTES, b"\0"))
            if (end := _rewrite_page(self._rules, buffer, len(encoded))) != NONE:
                return buffer[:end].tobytes().decode() + rest
        return name


@kernel
def _rewrite_page(rules: PageRules, name: ByteArray, end: int) -> int:
    return resolve_page_alias(rules, name, 0, end, MAX_PAGE_BYTES)
