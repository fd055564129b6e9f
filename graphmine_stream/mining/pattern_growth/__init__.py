"""The `auto` algorithm: depth-first pattern growth.

A pattern's projection is the suffix that follows it in each session that contains it. Patterns
with gaps grow from projections, which are copied without their infrequent pages (`projection`).
Once a projection has few distinct pages, all its descendants are counted on bitmaps, 64 page views
in a word (`bitmaps`, `bitmap_search`). `scheduler` distributes this work to threads, each of which
has a `worker` that runs one `task`, or one of the `subtrees` of a search, at a time.
Contiguous patterns need no projections (`contiguous`).
"""
