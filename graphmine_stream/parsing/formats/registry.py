"""Select and compile the formats of each stream, from the settings and the stream's W3C header."""

import copy
import functools
from collections import Counter
from typing import Self

from graphmine_stream.parsing.formats import w3c
from graphmine_stream.parsing.formats.compiler import (
    InstructionSpec,
    compile_layouts,
    find_plain_instructions,
)
from graphmine_stream.parsing.formats.custom import describe_missing_variables, parse_custom_format
from graphmine_stream.parsing.formats.json_fields import (
    JSON_PRESETS,
    KeysByField,
    select_json_presets,
)
from graphmine_stream.parsing.formats.key_table import build_key_table
from graphmine_stream.parsing.formats.presets import (
    DEFAULT_W3C_HEADERS,
    ENVELOPE_LAYOUTS,
    PRIMARY_LAYOUTS,
    SECONDARY_LAYOUTS,
    Layout,
)
from graphmine_stream.parsing.limits import ParserLimit, store_stream_state
from graphmine_stream.parsing.line_record import Style
from graphmine_stream.parsing.scanner.instructions import Grammar, Opcode
from graphmine_stream.parsing.settings import LogSettings
from graphmine_stream.settings import require_setting

_LAYOUTS = (*PRIMARY_LAYOUTS, *SECONDARY_LAYOUTS, *ENVELOPE_LAYOUTS)
_ENVELOPE_NAMES = [layout.name for layout in ENVELOPE_LAYOUTS if layout.opcode != Opcode.ACCEPT]
_PAIR_FORMATS = ["logfmt", "ltsv"]  # they use the keys of the JSON formats
PRESET_NAMES = [
    *dict.fromkeys(layout.name for layout in _LAYOUTS if layout.opcode == Opcode.ACCEPT),
    "iis",
    "cloudfront",
    *JSON_PRESETS,
    *_PAIR_FORMATS,
]
FORMAT_NAMES = [
    *dict.fromkeys([*_ENVELOPE_NAMES, "label", *_PAIR_FORMATS, "custom", *PRESET_NAMES])
]
"""Indexed by a line record's `format`, and by the bit positions of its `envelope_mask`."""

_PRESET_ALIASES = {
    "main": "nginx-main",
    "vhost-combined": "vhost",
    "alb": "aws-alb",
    "w3c": "iis",
    "elb": "aws-elb",
    "s3": "aws-s3",
    "varnishncsa": "combined",
    "envoy-gateway": "envoy-json",
    "fastly": "json",
}


class GrammarRegistry:
    """The compiled grammar of each stream. Streams with equal W3C headers share one grammar.

    Attributes:
        w3c_headers: The translated header of each stream, least recently registered first.
    """

    def __init__(self, settings: LogSettings, seed: int, limits_reached: Counter[str]) -> None:
        """Validate the format settings. `seed` seeds the hashes of JSON keys.

        Raises:
            UserError: `log.format` or `log.w3c_fields` is not usable.
        """
        self.w3c_headers: dict[str, str] = {}
        self._is_varnish = str(settings.format).strip().lower() == "varnishncsa"
        self._settings, self._seed, self._limits_reached = settings, seed, limits_reached
        self._configured_header = w3c.translate_header(settings.w3c_fields, settings)
        if settings.w3c_fields:
            missing = describe_missing_variables(self._configured_header.split(), settings)
            require_setting(
                not missing,
                "log.w3c_fields",
                f"{settings.w3c_fields!r} has no field for the {missing}",
            )
        self._preset_names, self._custom_layouts, json_formats = _select_formats(settings)
        keys_by_format = {FORMAT_NAMES.index(name): keys for name, keys in json_formats.items()}
        self._json_keys = build_key_table(keys_by_format, settings, seed)
        self._compile_cached = functools.lru_cache(maxsize=64)(self._compile_grammar)

    def clone_registry(self) -> Self:
        """Return a registry without headers, which shares the compiled grammars."""
        clone = copy.copy(self)
        clone.w3c_headers = {}
        clone.get_grammar("")  # so that two threads do not both compile it
        return clone

    def get_grammar(self, stream: str) -> Grammar:
        """Return the grammar for the next line of `stream`, compiling it if necessary."""
        return self._get_compiled(stream)[0]

    def get_instruction_specs(self, stream: str) -> list[InstructionSpec]:
        """Return the spec of each instruction of `get_grammar(stream)`, for diagnostics."""
        return self._get_compiled(stream)[1]

    def register_header(self, stream: str, line: bytes) -> None:
        """Apply the `#Fields` header in `line` to the following lines of `stream`.

        Above `MAX_STREAM_COUNT` streams, evict the oldest header and count limit "w3c_streams".
        """
        header = w3c.translate_header(line.decode("latin-1"), self._settings)
        if store_stream_state(self.w3c_headers, stream, header):
            self._limits_reached[ParserLimit.W3C_STREAMS] += 1

    def _get_compiled(self, stream: str) -> tuple[Grammar, list[InstructionSpec]]:
        return self._compile_cached(self.w3c_headers.get(stream, ""))

    def _compile_grammar(self, stream_header: str) -> tuple[Grammar, list[InstructionSpec]]:
        """Compile the enabled formats. Without any W3C header, assume the default headers."""
        settings = self._settings
        headers = [header for header in (stream_header, self._configured_header) if header]
        is_assumed = not headers
        if is_assumed:
            headers = [w3c.translate_header(header, settings) for header in DEFAULT_W3C_HEADERS]
        w3c_layouts = [
            layout
            for header in headers
            if not describe_missing_variables(header.split(), settings)
            for layout in w3c.build_layouts(header, is_assumed)
        ]
        layouts = (
            *self._filter_enabled(*PRIMARY_LAYOUTS, *w3c_layouts, *ENVELOPE_LAYOUTS),
            *self._custom_layouts,
            *self._filter_enabled(*SECONDARY_LAYOUTS),
        )
        if not self._is_varnish:
            layouts = tuple(map(_allow_probes, layouts))
        instructions, specs = compile_layouts(layouts, FORMAT_NAMES, settings)
        plain_instructions = find_plain_instructions(layouts, specs, FORMAT_NAMES, settings)
        return Grammar(instructions, plain_instructions, self._json_keys, self._seed), specs

    def _filter_enabled(self, *layouts: Layout) -> list[Layout]:
        return [
            layout
            for layout in layouts
            if layout.opcode not in (Opcode.ACCEPT, Opcode.PAIRS)
            or layout.name in self._preset_names
        ]


def _allow_probes(layout: Layout) -> Layout:
    """Replace HOST_IN_TARGET by MAY_BE_PROBE, unless the server always writes an absolute URL."""
    has_request_line = layout.style & Style.HOST_IN_TARGET and '"$request"' in layout.template
    if not has_request_line or layout.name in ("aws-alb", "aws-elb"):
        return layout
    return layout._replace(style=layout.style ^ Style.HOST_IN_TARGET | Style.MAY_BE_PROBE)


def _select_formats(settings: LogSettings) -> tuple[set[str], list[Layout], dict[str, KeysByField]]:
    """Return the enabled preset names, the custom layouts, and the enabled JSON formats by name."""
    format_name = str(settings.format).strip().lower().replace("_", "-")
    format_name = _PRESET_ALIASES.get(format_name, format_name)
    if format_name == "auto":
        return set(PRESET_NAMES), [], JSON_PRESETS
    if format_name in _PAIR_FORMATS:
        return {format_name}, [], JSON_PRESETS
    if format_name in PRESET_NAMES:
        names = {format_name, f"{format_name}-json"}
        return names, [], select_json_presets(names)
    layouts, keys = parse_custom_format(settings, PRESET_NAMES)
    return {*_PAIR_FORMATS} if keys else set(), layouts, {"custom": keys}
