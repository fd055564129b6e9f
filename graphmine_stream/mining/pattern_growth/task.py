"""The kernel of one task: a few milliseconds of pattern growth from a set of projections."""

from graphmine_stream.jit.decorators import inline, kernel
from graphmine_stream.mining.pattern_growth.bitmap_search import mine_descendants
from graphmine_stream.mining.pattern_growth.bitmaps import (
    MAX_BITMAP_WORDS,
    BitmapWorkspace,
    assign_row_bits,
    build_bitmaps,
)
from graphmine_stream.mining.pattern_growth.constraints import (
    OPERATION_COUNT,
    PATTERN_COUNT,
    GrowthConstraints,
    PatternBuffer,
    append_pattern,
    is_allowed_arc,
)
from graphmine_stream.mining.pattern_growth.projection import (
    END_ROW,
    NODE,
    PAGE,
    START_ROW,
    Projections,
    ProjectionWorkspace,
    build_child_projections,
    copy_rows,
    count_pages,
    filter_frequent_pages,
)
from graphmine_stream.primitives.array_types import NONE, Int64Array

# A task starts no further pattern once it exceeds either limit.
MAX_TASK_VIEWS = 1 << 18  # page views or rows written
MAX_TASK_OPERATIONS = 1 << 20


@inline
def _append_children(
    constraints: GrowthConstraints,
    workspace: ProjectionWorkspace,
    output: PatternBuffer,
    pattern: Int64Array,
    page_count: int,
) -> None:
    """Append a child of `pattern` for each frequent page that may follow its last page."""
    for page in workspace.pages[:page_count]:
        workspace.next_row[page] = NONE
        if is_allowed_arc(constraints, pattern[PAGE], page):
            append_pattern(output, -2 - pattern[NODE], page, workspace.counts[page])


@kernel
def grow_patterns(
    constraints: GrowthConstraints,
    parents: Projections,
    children: Projections,
    workspaces: tuple[ProjectionWorkspace, BitmapWorkspace],
    output: PatternBuffer,
    max_bitmap_rows: int,
) -> tuple[int, int, int, int]:
    """Append the frequent children of the patterns in `parents` to `output`.

    For each parent, either all further descendants are appended too, or the projections of its
    children are written to `children`. The second applies to a projection of more than
    `max_bitmap_rows` rows. Stops at the task limits or the budget of `output`.

    Returns the number of parents processed, and the numbers of page views, rows and patterns
    written to `children`.
    """
    workspace, bitmaps = workspaces
    counters, child_length = output.counters, children.pattern_length
    processed_count = view_count = row_count = child_count = 0
    while processed_count < len(parents.patterns) and counters[PATTERN_COUNT] <= output.budget:
        if (
            max(view_count, row_count) > MAX_TASK_VIEWS
            or counters[OPERATION_COUNT] > MAX_TASK_OPERATIONS
        ):
            break
        parent, first_node = parents.patterns[processed_count], counters[PATTERN_COUNT]
        parent_rows = parents.rows[parent[START_ROW] : parent[END_ROW]]
        page_count = count_pages(workspace, parents.views, parent_rows, output)
        page_count = filter_frequent_pages(constraints, workspace, page_count, parent[PAGE])
        _append_children(constraints, workspace, output, parent, page_count)
        siblings = children.patterns[
            child_count : child_count + counters[PATTERN_COUNT] - first_node
        ]
        if len(siblings) and child_length != constraints.max_length:
            copied_count, view_end = copy_rows(
                workspace, parents.views, parent_rows, children.views, view_count
            )
            rows = workspace.copied_rows[:copied_count]
            # Bitmaps cost one pass per distinct page, and a scan one per page view of a row.
            max_pages = 64 + 8 * (view_end - view_count) // copied_count
            use_bitmaps = (page_count <= max_pages) & (copied_count <= max_bitmap_rows)
            word_count = assign_row_bits(bitmaps, rows) if use_bitmaps else 0
            if 0 < page_count * word_count <= MAX_BITMAP_WORDS:
                build_bitmaps(bitmaps, children.views, rows, page_count, word_count)
                mine_descendants(constraints, bitmaps, output, first_node, child_length)
            else:
                for index in range(len(siblings)):
                    node = first_node + index
                    siblings[index, NODE], siblings[index, PAGE] = node, output.trie.page[node]
                row_count = build_child_projections(workspace, rows, siblings, children, row_count)
                view_count, child_count = view_end, child_count + len(siblings)
        for page in workspace.pages[:page_count]:
            workspace.counts[page] = workspace.last_seen_row[page] = 0
        processed_count += 1
    return processed_count, view_count, row_count, child_count
