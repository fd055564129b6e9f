"""Compile layouts to one instruction tree, in which layouts share their common prefixes."""

import functools
import operator
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from graphmine_stream.parsing.formats.presets import PLAIN_LAYOUTS, Layout, Quoting
from graphmine_stream.parsing.formats.signatures import PathSignature, merge_signatures
from graphmine_stream.parsing.formats.variables import (
    FREE_TEXT_VARIABLES,
    STYLE_BY_VARIABLE,
    get_token_shape,
    resolve_variable,
)
from graphmine_stream.parsing.line_record import Field, Style
from graphmine_stream.parsing.scanner.instructions import (
    INSTRUCTION_DTYPE,
    InstructionArray,
    Opcode,
    TokenClass,
    TokenForm,
)
from graphmine_stream.parsing.scanner.plain_lines import COMMON_FIELDS, QUOTED_FIELDS
from graphmine_stream.parsing.settings import LogSettings
from graphmine_stream.primitives.array_types import NONE, Int64Array
from graphmine_stream.primitives.byte_spans import (
    BACKSLASH,
    COMMA,
    NEWLINE,
    QUOTE,
    SLASH,
    SPACE,
    encode_word,
)

VARIABLE_PATTERN = re.compile(r"\$(?:\{(\w+)\}|(\w+))", re.ASCII)
TIME_CONTINUATION = "time_continued"
"""The variable that extends the preceding `$time`, for example with a fraction or UTC offset."""


class InstructionSpec(NamedTuple):
    """An instruction without its links in the tree. See `INSTRUCTION_DTYPE` for the attributes."""

    literal: bytes = b""
    prefix_pattern: str = ""  # the field's first bytes; "?" matches any byte
    token_class: int = TokenClass.ANY  # TokenClass bits
    delimiter: int = 0
    token_form: TokenForm = TokenForm.ANY
    consumes_delimiter: bool = False
    requires_space: bool = False
    escape_byte: int = NEWLINE
    is_upstream_list: bool = False
    start_field: Field = Field.IGNORED
    end_field: Field = Field.IGNORED
    opcode: Opcode = Opcode.CONTINUE
    format: int = 0
    style: int = 0
    field_mask: int = 0
    variable: str = ""  # the template's variable name, for diagnostics


type _InstructionTree = list[tuple[InstructionSpec, _InstructionTree]]
_get_dtype_values = operator.itemgetter(*INSTRUCTION_DTYPE.names or ())


def split_template(template: str) -> tuple[list[str], list[str]]:
    """Return the n variable names of `template`, and the n + 1 literals around them."""
    parts = VARIABLE_PATTERN.split(template)
    names = [braced or bare for braced, bare in zip(parts[1::3], parts[2::3], strict=True)]
    return names, parts[::3]


def assign_fields(names: list[str], settings: LogSettings) -> list[Field]:
    """Return the field of each variable name.

    If several variables have one field, the first of the lowest rank gets it and the others are
    IGNORED.
    """
    bindings = [resolve_variable(name, settings) for name in names]
    fields = [Field.IGNORED] * len(names)
    for index in sorted(range(len(names)), key=bindings.__getitem__):
        if bindings[index].field not in fields:
            fields[index] = bindings[index].field
    return fields


def compile_layouts(
    layouts: Iterable[Layout], format_names: list[str], settings: LogSettings
) -> tuple[InstructionArray, list[InstructionSpec]]:
    """Return the instructions that try `layouts` in order, and the spec of each instruction.

    An instruction's `format` is the index of its layout's name in `format_names`.
    """
    root: _InstructionTree = []
    for layout in layouts:
        layout_specs = _compile_layout(layout, format_names.index(layout.name), settings)
        functools.reduce(_insert_child, layout_specs, root)
    rows: list[tuple[int, ...]] = []
    specs: list[InstructionSpec] = []
    _flatten_tree(root, False, PathSignature(), rows, specs)
    return np.array(rows, INSTRUCTION_DTYPE), specs


def find_plain_instructions(
    layouts: Sequence[Layout],
    specs: list[InstructionSpec],
    format_names: list[str],
    settings: LogSettings,
) -> Int64Array:
    """Return `Grammar.plain_instructions` for the `specs` that `layouts` were compiled to.

    There is no shortcut for a layout that is disabled, or whose fields `settings` reassign.
    """
    indexes = np.full(len(QUOTED_FIELDS) + 1, NONE, np.int64)
    for quoted_count, preset in PLAIN_LAYOUTS.items():
        # The stream's layout can differ from the preset in its style.
        layout = next((layout for layout in layouts if layout[:2] == preset[:2]), preset)
        *_, final_spec = _compile_layout(layout, format_names.index(layout.name), settings)
        field_mask = sum(1 << field for field in (*COMMON_FIELDS, *QUOTED_FIELDS[:quoted_count]))
        if layout in layouts and final_spec.field_mask == field_mask:
            indexes[quoted_count] = specs.index(final_spec)
    return indexes


def _compile_literal(literal: str) -> list[InstructionSpec]:
    """Return one spec per eight bytes of `literal`, and at least one. The last can take a field."""
    encoded = literal.encode()
    return [InstructionSpec(encoded[start : start + 8]) for start in range(0, len(encoded) or 1, 8)]


def _select_delimiter(
    name: str, next_literal: str, is_last: bool, layout_style: int, layout_opcode: Opcode
) -> tuple[InstructionSpec, str]:
    """Return a spec for how variable `name` ends, and the unconsumed part of `next_literal`."""
    shape = get_token_shape(name)
    has_spaces = shape.word_count != 1 and not layout_style & Style.PLUS_FOR_SPACE
    if has_spaces and re.match(r' +["\[|{<]', next_literal):
        stripped = next_literal.lstrip()
        return InstructionSpec(delimiter=ord(stripped[0]), consumes_delimiter=True), stripped[1:]
    if next_literal:
        delimiter = next_literal.encode()[0]
    elif not is_last:
        delimiter = SLASH  # a path follows directly, as in `$host$uri`
    else:
        delimiter = NEWLINE if has_spaces else SPACE
    spec = InstructionSpec(delimiter=delimiter, token_form=shape.token_form)
    if delimiter == SPACE and shape.is_list:
        spec = spec._replace(escape_byte=COMMA, is_upstream_list=name.startswith("upstream_"))
        return spec, next_literal
    if not next_literal or delimiter == SPACE or delimiter > 127:
        return spec, next_literal
    ends_line = is_last and len(next_literal) == 1 and layout_opcode != Opcode.ENVELOPE
    spec = spec._replace(
        consumes_delimiter=True,
        requires_space=next_literal[1:2] == " " or ends_line,
        escape_byte=BACKSLASH if delimiter == QUOTE else NEWLINE,
    )
    return spec, next_literal[1:]


@functools.lru_cache(maxsize=1024)  # the presets repeat the same variables many times
def _compile_variable(
    name: str,
    previous_literal: str,
    next_literal: str,
    start_field: Field,
    end_field: Field,
    is_last: bool,
    layout_style: int,
    layout_opcode: Opcode,
) -> tuple[list[InstructionSpec], str]:
    """Return the specs for `previous_literal` and variable `name`, and the remaining literal."""
    *literal_specs, last_literal_spec = _compile_literal(previous_literal)
    shape = get_token_shape(name)
    spec, remainder = _select_delimiter(name, next_literal, is_last, layout_style, layout_opcode)
    spec = spec._replace(end_field=end_field, variable=name)
    first_word = spec._replace(
        literal=last_literal_spec.literal,
        prefix_pattern=shape.prefix_pattern,
        token_class=shape.token_class,
        start_field=start_field,
    )
    extra_word_count = shape.word_count - 1 if spec.delimiter == SPACE else 0
    extra_words = [spec._replace(literal=b" ")] * extra_word_count
    return [*literal_specs, first_word, *extra_words], remainder


def _apply_quoting(spec: InstructionSpec, quoting: Quoting) -> InstructionSpec:
    """Return `spec` for a one-word field that must not, or may, be a quoted W3C string."""
    if quoting == Quoting.FORBIDDEN:
        is_unrestricted = spec.token_class == TokenClass.ANY
        return spec._replace(token_class=TokenClass.UNQUOTED) if is_unrestricted else spec
    token_class = spec.token_class | TokenClass.QUOTE
    return spec._replace(prefix_pattern="", token_class=token_class, token_form=TokenForm.QUOTABLE)


def _compile_layout(
    layout: Layout, format_index: int, settings: LogSettings
) -> Iterator[InstructionSpec]:
    """Yield the specs of one layout. The last has its opcode, format, style and field mask."""
    names, literals = split_template(layout.template)
    fields, literal = assign_fields(names, settings), literals[0]
    for index, (name, field) in enumerate(zip(names, fields, strict=True)):
        extends_time = (
            name == TIME_CONTINUATION
            and Field.TIME in fields[:index]
            and names[fields.index(Field.TIME)] == "time"
        )
        specs, literal = _compile_variable(
            name,
            previous_literal=literal,
            next_literal=literals[index + 1],
            start_field=field,
            end_field=Field.TIME if extends_time else field,
            is_last=index == len(names) - 1,
            layout_style=layout.style,
            layout_opcode=layout.opcode,
        )
        if layout.quoting:
            specs = [*specs[:-1], _apply_quoting(specs[-1], layout.quoting)]
        yield from specs
    *literal_specs, final_spec = _compile_literal(literal)
    yield from literal_specs
    name_by_field = dict(zip(fields, names, strict=True))
    name_by_field.pop(Field.IGNORED, None)
    style = layout.style | sum(STYLE_BY_VARIABLE.get(name, 0) for name in name_by_field.values())
    yield final_spec._replace(
        opcode=layout.opcode,
        format=format_index,
        style=style | Style.HAS_FREE_TEXT * (not FREE_TEXT_VARIABLES.isdisjoint(names)),
        field_mask=sum(1 << field for field in name_by_field),
    )


def _insert_child(siblings: _InstructionTree, spec: InstructionSpec) -> _InstructionTree:
    """Add `spec` to `siblings`, and return its children.

    Only the last sibling can be shared, so that layouts are tried in their original order.
    """
    if not siblings or siblings[-1][0] != spec:
        siblings.append((spec, []))
    return siblings[-1][1]


def _flatten_tree(
    siblings: _InstructionTree,
    is_committed: bool,
    parent_path: PathSignature,
    rows: list[Any],
    specs: list[InstructionSpec],
) -> int:
    """Append the tree to `rows` and `specs` in preorder, so a first child follows its parent.

    Return the signature of the parent.
    """
    signatures = []
    for position, (spec, children) in enumerate(siblings, 1):
        index = len(rows)
        rows.append(None)
        specs.append(spec)
        commits = spec.start_field in (Field.TIME, Field.TARGET)
        path = parent_path.append_literal(spec.literal)
        if spec.delimiter:
            is_word = spec.delimiter == SPACE and not spec.is_upstream_list
            path = path.append_field(spec.token_class, spec.token_form, is_word)
        signatures.append(_flatten_tree(children, is_committed or commits, path, rows, specs))
        pattern = (spec.literal + spec.prefix_pattern.encode().replace(b"?", b"\0"))[:8]
        if spec.is_upstream_list or spec.token_form:
            max_next_byte = -1  # always take the slow path
        else:
            max_next_byte = SPACE if spec.requires_space else 0xFF
        is_long_field = spec.start_field in (Field.USER_AGENT, Field.REFERRER, Field.TARGET)
        values = spec._asdict() | {
            "expected_word": encode_word(pattern),
            "word_mask": encode_word(bytes(0xFF if byte else 0 for byte in pattern)),
            "max_next_byte": max_next_byte,
            "is_long": spec.delimiter == QUOTE or is_long_field,
            "literal_length": len(spec.literal),
            "own_index": index,
            "next_index": index + 1 if children else 0,
            "alternative_index": len(rows) if position < len(siblings) else 0,
            "is_committed": is_committed,
            "signature": signatures[-1],
        }
        rows[index] = _get_dtype_values(values)
    return functools.reduce(merge_signatures, signatures or [parent_path.signature])
