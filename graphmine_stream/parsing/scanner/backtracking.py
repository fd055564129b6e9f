"""Depth-first search of the instruction tree for the first layout that matches each line.

An instruction runs on all lines that reach it before the next instruction does. Each line still
visits the instructions in depth-first order, whatever the other lines contain. A branch is skipped
if the first words show that no line can match it.
"""

from typing import NamedTuple, Self

import numpy as np

from graphmine_stream.jit.bit_iterator import iterate_set_bits
from graphmine_stream.jit.decorators import deferred, inline_unsigned
from graphmine_stream.parsing.line_record import MAX_CHUNK_LINES, LineRecordArray
from graphmine_stream.parsing.scanner.instructions import Instruction, InstructionArray, Opcode
from graphmine_stream.parsing.scanner.matcher import execute_instruction, match_line_end
from graphmine_stream.parsing.scanner.word_signatures import (
    ANY_SIGNATURE,
    compute_signature,
    is_compatible,
)
from graphmine_stream.primitives.array_types import ByteArray, Int32Array, Int64Array
from graphmine_stream.primitives.byte_spans import trim_span

MAX_ENVELOPE_ATTEMPTS = 32
"""The number of text envelopes that one search may open on a line. Further envelopes fail."""

MAX_SEARCH_DEPTH = 2048
"""Exceeds the instruction count of `MAX_ENVELOPE_ATTEMPTS` envelopes plus the longest format."""


class BacktrackingState(NamedTuple):
    """The reusable arrays of `match_layouts`."""

    offsets: Int32Array  # [depth, line]: the line's offset after `depth` instructions
    stack: Int64Array  # untried alternatives: (instruction index, line mask, depth, envelope mask)

    @classmethod
    def allocate(cls) -> Self:
        """Return a state with uninitialized arrays."""
        return cls(
            np.empty((MAX_SEARCH_DEPTH, MAX_CHUNK_LINES), np.int32),
            np.empty((MAX_SEARCH_DEPTH, 4), np.int64),
        )


@inline_unsigned
def _open_envelopes(
    text: ByteArray,
    instruction: Instruction,
    records: LineRecordArray,
    line_mask: int,
    offsets: Int32Array,
) -> int:
    """Advance `offsets` to the envelopes' content. Return the lines within the attempt limit."""
    opened_mask = 0
    for index in iterate_set_bits(line_mask):
        record = records[index]
        record.field_mask |= instruction.field_mask
        if record.envelope_attempts < MAX_ENVELOPE_ATTEMPTS:
            record.envelope_attempts += 1
            offsets[index] = trim_span(text, offsets[index], record.line_end)[0]
            opened_mask |= 1 << index
    return opened_mask


@deferred
@inline_unsigned
def match_layouts(
    text: ByteArray,
    instructions: InstructionArray,
    records: LineRecordArray,
    state: BacktrackingState,
    line_mask: int,
    is_exhaustive: bool,
) -> int:
    """Match the lines of `line_mask`, each from its `line_start`, which `state.offsets[0]` holds.

    For a line that matches, set `final_instruction`, add its envelopes to `envelope_mask`, and
    store the end of the match in `failed_offset`. Return the mask of the other lines, whose
    furthest failure is recorded only if `is_exhaustive`.
    """
    offsets, stack = state
    instruction_index = depth = envelope_mask = stack_size = 0
    unmatched_mask, signature = line_mask, ANY_SIGNATURE
    needs_signature = not is_exhaustive  # it is computed once the first layouts have failed
    while unmatched_mask:
        instruction, output_offsets = instructions[instruction_index], offsets[depth + 1]
        if instruction.alternative_index:
            stack[stack_size, 0], stack[stack_size, 1] = instruction.alternative_index, line_mask
            stack[stack_size, 2], stack[stack_size, 3] = depth, envelope_mask
            stack_size += 1
        if not envelope_mask and not is_compatible(signature, instruction.signature):
            line_mask = 0
        line_mask = line_mask and execute_instruction(
            text, instruction, records, line_mask, offsets[depth], output_offsets
        )
        if instruction.opcode == Opcode.ENVELOPE:
            line_mask = _open_envelopes(text, instruction, records, line_mask, output_offsets)
            envelope_mask |= 1 << instruction.format
        elif instruction.opcode != Opcode.CONTINUE:
            if instruction.opcode == Opcode.ACCEPT:
                line_mask = match_line_end(instruction, records, line_mask, output_offsets)
            for index in iterate_set_bits(line_mask):
                record = records[index]
                record.final_instruction = instruction_index
                record.failed_offset = output_offsets[index]
                record.envelope_mask |= envelope_mask
            unmatched_mask, line_mask = unmatched_mask ^ line_mask, 0
        instruction_index, depth = instruction.next_index + 0, depth + 1
        while unmatched_mask and not line_mask:
            if not stack_size:
                return unmatched_mask
            stack_size -= 1
            instruction_index = stack[stack_size, 0]
            line_mask = stack[stack_size, 1] & unmatched_mask
            depth, envelope_mask = stack[stack_size, 2], stack[stack_size, 3]
        if needs_signature and not depth and not envelope_mask:
            signature, needs_signature = compute_signature(text, records, unmatched_mask), False
    return 0
