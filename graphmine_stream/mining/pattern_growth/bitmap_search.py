"""Depth-first search for all descendants of a pattern, on the bitmaps of its projection.

The pattern P w x y is frequent only if P x y is. The children of all siblings are therefore counted
before any grandchild, and most infrequent candidates are never counted.
"""

from graphmine_stream.jit.decorators import deferred, inline
from graphmine_stream.mining.pattern_growth.bitmaps import (
    END_NODE,
    NEXT_NODE,
    PAGE_COUNT,
    STACK_END,
    STACK_START,
    BitmapWorkspace,
    count_misses,
    push_end_bits,
)
from graphmine_stream.mining.pattern_growth.constraints import (
    CANDIDATE_COUNT,
    OPERATION_COUNT,
    PATTERN_COUNT,
    GrowthConstraints,
    PatternBuffer,
    append_pattern,
    is_allowed_arc,
)
from graphmine_stream.primitives.array_types import Int32Array, Int64Array

_ALL_PAGES = -1  # as a page mask


@inline
def _append_children(
    constraints: GrowthConstraints,
    bitmaps: BitmapWorkspace,
    output: PatternBuffer,
    node: int,
    frame: Int64Array,
) -> int:
    """Append the frequent children of `node` to `output`, and return the mask of their pages.

    `frame` belongs to the parent of `node`.
    """
    last_page, count = output.trie.page[node], output.trie.counts[node]
    candidate_mask, max_misses = bitmaps.candidate_masks[node], count - constraints.min_count
    start = end = frame[STACK_END]
    child_mask = 0
    for index in range(frame[PAGE_COUNT] if candidate_mask else 0):
        page = bitmaps.pages[index]
        if not (
            candidate_mask & bitmaps.page_bits[page]
            and (constraints.allows_repeats or page != last_page)
            and is_allowed_arc(constraints, last_page, page)
        ):
            continue
        if end == start:  # a node with no candidate needs no end bits
            end = push_end_bits(bitmaps, frame[STACK_START], start, last_page)
        miss_count, word_count = count_misses(bitmaps, start, end, page, max_misses)
        output.counters[CANDIDATE_COUNT] += 1
        output.counters[OPERATION_COUNT] += word_count
        if miss_count <= max_misses:
            append_pattern(output, node, page, count - miss_count)
            child_mask |= bitmaps.page_bits[page]
    return child_mask


@inline
def _extend_siblings(
    constraints: GrowthConstraints,
    bitmaps: BitmapWorkspace,
    output: PatternBuffer,
    siblings: tuple[int, int],
    frame: Int64Array,
) -> None:
    """Append the children of the node range `siblings`, and record their range in `frame`.

    `frame` belongs to the parent of `siblings`.
    """
    for index in range(frame[PAGE_COUNT]):
        bitmaps.sibling_masks[bitmaps.pages[index]] = _ALL_PAGES
    frame[NEXT_NODE] = output.counters[PATTERN_COUNT]
    for node in range(siblings[0], siblings[1]):
        if output.counters[PATTERN_COUNT] <= output.budget:
            child_mask = _append_children(constraints, bitmaps, output, node, frame)
            bitmaps.sibling_masks[output.trie.page[node]] = child_mask
    frame[END_NODE] = output.counters[PATTERN_COUNT]
    for node in range(frame[NEXT_NODE], frame[END_NODE]):
        bitmaps.candidate_masks[node] = bitmaps.sibling_masks[output.trie.page[node]]


@inline
def _filter_pages(
    constraints: GrowthConstraints,
    bitmaps: BitmapWorkspace,
    last_page: int,
    child_pages: Int32Array,
    page_count: int,
) -> int:
    """Move to the front those of the first `page_count` pages that a descendant can contain.

    They are the `child_pages` of a pattern, and the pages to which its `last_page` has no arc.
    Returns their number.
    """
    is_child = bitmaps.sibling_masks  # unused between two calls of `_extend_siblings`
    for index in range(page_count):
        is_child[bitmaps.pages[index]] = False
    for page in child_pages:
        is_child[page] = True
    kept_count = 0
    for index in range(page_count):
        page = bitmaps.pages[index]
        is_kept = is_child[page]
        if not constraints.allows_any_arc and not is_kept and page != last_page:
            is_kept = not is_allowed_arc(constraints, last_page, page)
        target = kept_count if is_kept else index
        bitmaps.pages[index], bitmaps.pages[target] = bitmaps.pages[target], page
        kept_count += is_kept
    return kept_count


@deferred  # not inlined, so that its hot loops do not compete for registers with the caller's
@inline
def mine_descendants(
    constraints: GrowthConstraints,
    bitmaps: BitmapWorkspace,
    output: PatternBuffer,
    first_node: int,
    pattern_length: int,
) -> None:
    """Append all frequent descendants of the nodes of `output` from `first_node` on.

    Those nodes have `pattern_length` pages. If there are none, it appends the descendants of the
    node range of the root frame, which have one page more. Stops once `output` exceeds its budget.
    """
    trie, start, end, depth = output.trie, first_node, output.counters[PATTERN_COUNT], 0
    for node in range(start, end):
        bitmaps.candidate_masks[node] = _ALL_PAGES
    while output.counters[PATTERN_COUNT] <= output.budget:
        frame = bitmaps.frames[depth]
        if start < end:
            _extend_siblings(constraints, bitmaps, output, (start, end), frame)
        if pattern_length + depth + 1 == constraints.max_length:
            frame[NEXT_NODE] = frame[END_NODE]
        # Find the next siblings of which any has a candidate.
        candidate_mask = 0
        while not candidate_mask:
            while frame[NEXT_NODE] == frame[END_NODE]:
                if not depth:
                    return
                depth -= 1
                frame = bitmaps.frames[depth]
            start = end = frame[NEXT_NODE]
            while end < frame[END_NODE] and trie.parent[end] == trie.parent[start]:
                candidate_mask |= bitmaps.candidate_masks[end]
                end += 1
            frame[NEXT_NODE] = end
        depth += 1
        last_page, child_frame = trie.page[trie.parent[start]], bitmaps.frames[depth]
        child_frame[STACK_START] = frame[STACK_END]
        child_frame[STACK_END] = push_end_bits(
            bitmaps, frame[STACK_START], frame[STACK_END], last_page
        )
        child_frame[PAGE_COUNT] = _filter_pages(
            constraints, bitmaps, last_page, trie.page[start:end], frame[PAGE_COUNT]
        )
