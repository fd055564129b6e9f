"""Serializes patterns as a table, JSON, CSV or SPMF text.

Each `serialize_` function writes the patterns `nodes` of `pattern_set`, in that order, and yields
non-empty chunks of UTF-8. The JSON keys and the column names are public. `extra_columns` are
parallel to `nodes`: those of a goal, whose intervals are rows of (low, high), and `folded`.
"""

from collections.abc import Callable, Iterator, Mapping
from functools import partial

import msgspec
import numpy as np

from graphmine_stream.datatypes.pattern_trie import sum_over_prefixes
from graphmine_stream.mining.pattern_set import PatternSet, TextArray, split_into_chunks
from graphmine_stream.primitives.array_types import NONE, AnyArray, Int32Array, Int64Array
from graphmine_stream.serialization.cells import (
    encode_csv,
    escape_formula,
    escape_unprintable,
    format_name,
    quote_step,
)
from graphmine_stream.serialization.pattern_rows import Cells, RowEncoder, find_used_labels

_MAX_DESCRIBED_HOSTS = 5
_CSV_PREFIXES = ("", "'", '"', "\"'")

type Columns = Mapping[str, AnyArray]


def describe_thresholds(pattern_set: PatternSet) -> str:
    """Return text such as `5 of 1,200 sessions`. With several hosts it names the busiest ones."""
    hosts = pattern_set.hosts
    if not pattern_set.has_several_hosts:
        return f"{pattern_set.min_count:,} of {pattern_set.session_count:,} sessions"
    if not hosts:
        return f"{pattern_set.min_count:,} sessions of one host"
    texts = [
        f"{host.min_count:,} of {host.session_count:,} sessions on "
        + escape_unprintable(host.host or "no host")
        for host in hosts[:_MAX_DESCRIBED_HOSTS]
    ]
    if other_count := len(hosts) - len(texts):
        texts.append(f"the thresholds of {other_count:,} more hosts, which --output json lists")
    return "; ".join(texts)


def encode_hosts(pattern_set: PatternSet) -> dict[str, object]:
    """Return the JSON key `hosts`, with each host's sessions and threshold; {} without hosts."""
    hosts = [
        {"host": host, "sessions": session_count, "min_count": min_count}
        for host, session_count, min_count in pattern_set.hosts
    ]
    return {"hosts": hosts} if hosts else {}


def serialize_json(
    pattern_set: PatternSet,
    nodes: Int32Array,
    extra_columns: Columns = frozendict(),
    /,
    **extra_fields: object,
) -> Iterator[bytes]:
    """Yield one object with the keys `sessions`, `min_count`, `extra_fields` and `patterns`.

    If the log records hosts, it also has `hosts`.
    """
    header = {
        "sessions": pattern_set.session_count,
        "min_count": pattern_set.min_count,
        **encode_hosts(pattern_set),
        **extra_fields,
        "patterns": [],
    }
    yield msgspec.json.encode(header).removesuffix(b"]}")
    labels = find_used_labels(pattern_set, nodes)
    page_texts = list(map(_encode_json, pattern_set.labels.pages[labels]))
    encoder = RowEncoder(pattern_set, labels, page_texts, ",")
    format_hosts = _create_host_formatter(
        pattern_set, labels, lambda host: _encode_json_member("host", host) if host else ""
    )
    for index, (chunk, extra_values) in enumerate(_split_rows(nodes, extra_columns)):
        members = [
            (values, partial(_encode_json_member, name))
            for name, values in {**_get_measures(pattern_set, chunk), **extra_values}.items()
        ]
        columns: list[Cells] = ["]", *members[:3], format_hosts(chunk), *members[3:], "}"]
        rows = encoder.encode_rows(chunk, [',{"path":['], columns)
        yield rows if index else rows.removeprefix(b",")
    yield b"]}\n"


def serialize_csv(
    pattern_set: PatternSet, nodes: Int32Array, extra_columns: Columns = frozendict()
) -> Iterator[bytes]:
    """Yield a header and one row per pattern, whose pages are separated by spaces.

    A page that contains a space, such as a goal, is quoted. There is a `host` column only if some
    page has a host. A spreadsheet evaluates no cell.
    """
    has_hosts, extra_columns = any(pattern_set.labels.hosts), split_intervals(extra_columns)
    titles = ["path", "count", "support", "direct", "length"] + ["host"] * has_hosts
    yield encode_csv([[*titles, *extra_columns]])
    labels = find_used_labels(pattern_set, nodes)
    steps = list(map(quote_step, _format_pages(pattern_set, labels)))
    fields = encode_csv(zip(steps, strict=True)).decode().splitlines()
    page_texts = [field[1:-1] if field.startswith('"') else field for field in fields]
    encoder = RowEncoder(pattern_set, labels, page_texts, " ")
    prefix_indices = _select_csv_prefixes(pattern_set, labels, steps, fields)
    format_hosts = _create_host_formatter(pattern_set, labels, _format_csv_host)
    for chunk, extra_values in _split_rows(nodes, extra_columns):
        counts, supports, direct_counts = _get_measures(pattern_set, chunk).values()
        prefixes = prefix_indices[chunk]
        columns: list[Cells] = [
            (prefixes, lambda index: _CSV_PREFIXES[index].removesuffix("'")),
            (counts, ",{}".format),
            (supports, ",{:.6g}".format),
            (direct_counts, ",{}".format),
            (pattern_set.lengths[chunk], ",{}".format),
            format_hosts(chunk) if has_hosts else "",
            *((values, ",{:.6g}".format) for values in extra_values.values()),
            "\n",
        ]
        yield encoder.encode_rows(chunk, [(prefixes, _CSV_PREFIXES.__getitem__)], columns)


def serialize_spmf(pattern_set: PatternSet, nodes: Int32Array) -> Iterator[bytes]:
    """Yield lines such as `3 -1 7 -1 #SUP: 12`. A page's host, if any, is prefixed to its name."""
    labels = find_used_labels(pattern_set, nodes)
    names = pattern_set.labels.hosts[labels] + pattern_set.labels.pages[labels]
    encoder = RowEncoder(pattern_set, labels, list(map(escape_unprintable, names)), " -1 ")
    for chunk in split_into_chunks(nodes):
        counts = pattern_set.trie.counts[chunk]
        yield encoder.encode_rows(chunk, [], [(counts, " -1 #SUP: {}\n".format)])


def serialize_table(
    pattern_set: PatternSet, nodes: Int32Array, extra_columns: Columns = frozendict()
) -> Iterator[bytes]:
    """Yield aligned columns. The path is last, so that a long one displaces no other column."""
    count_width = _compute_column_width("count", pattern_set.trie.counts[nodes])
    direct_width = _compute_column_width("direct", pattern_set.direct_counts[nodes])
    host_width = max(
        (len(escape_unprintable(host)) for host in {*pattern_set.labels.hosts}), default=0
    )
    titles = ["count".rjust(count_width), "support", "direct".rjust(direct_width)]
    goal_texts = _format_goal_columns(extra_columns)
    titles += goal_texts
    if host_width:
        host_width = max(host_width, len("host"))
        titles.append("host".rjust(host_width))
    yield "  ".join([*titles, "path\n"]).encode()
    labels = find_used_labels(pattern_set, nodes)
    encoder = RowEncoder(pattern_set, labels, _format_pages(pattern_set, labels), " → ")
    format_hosts = _create_host_formatter(
        pattern_set, labels, lambda host: f"{escape_unprintable(host):>{host_width}}  "
    )
    for chunk, extra_values in _split_rows(nodes, {**extra_columns, **goal_texts}):
        counts, supports, direct_counts = _get_measures(pattern_set, chunk).values()
        columns: list[Cells] = [
            (counts, f"{{:{count_width},}}  ".format),
            (supports, "{:7.2%}  ".format),
            (direct_counts, f"{{:{direct_width},}}  ".format),
            *((extra_values[title], "{}  ".format) for title in goal_texts),
            format_hosts(chunk) if host_width else "",
        ]
        folded_counts = extra_values.get("folded")
        line_ends = "\n" if folded_counts is None else (folded_counts, _format_line_end)
        yield encoder.encode_rows(chunk, columns, [line_ends])


def split_intervals(columns: Columns) -> dict[str, AnyArray]:
    """Return `columns` with each `NAME_interval` replaced by `NAME_low` and `NAME_high`."""
    flat_columns = {}
    for name, values in columns.items():
        if name.endswith("_interval"):
            prefix = name.removesuffix("interval")
            flat_columns[f"{prefix}low"], flat_columns[f"{prefix}high"] = values.T
        else:
            flat_columns[name] = values
    return flat_columns


def _split_rows(nodes: Int32Array, columns: Columns) -> Iterator[tuple[Int32Array, Columns]]:
    end = 0
    for chunk in split_into_chunks(nodes):
        start, end = end, end + len(chunk)
        yield chunk, {name: values[start:end] for name, values in columns.items()}


def _format_goal_columns(columns: Columns) -> dict[str, TextArray]:
    """Return the aligned cells of confidence and lift, if any, by aligned title."""
    texts = {}
    for name, spec in (("confidence", ".1%"), ("lift", ".2f")):
        if name in columns:
            rows = zip(columns[name].tolist(), columns[f"{name}_interval"].tolist(), strict=True)
            cells = [f"{value:{spec}} ({low:{spec}}–{high:{spec}})" for value, (low, high) in rows]
            width = max(map(len, [name, *cells]))
            texts[name.rjust(width)] = np.array([cell.rjust(width) for cell in cells], object)
    return texts


def _format_line_end(folded_count: int) -> str:
    return f"  (+{folded_count:,} similar)\n" if folded_count else "\n"


def _get_measures(pattern_set: PatternSet, nodes: Int32Array) -> Columns:
    counts = pattern_set.trie.counts[nodes]
    supports = counts / np.maximum(pattern_set.get_session_counts(nodes), 1)
    return {"count": counts, "support": supports, "direct": pattern_set.direct_counts[nodes]}


def _format_pages(pattern_set: PatternSet, labels: Int64Array) -> list[str]:
    """Only the names from a log are percent-encoded."""
    format_page = format_name if pattern_set.from_log else escape_unprintable
    return list(map(format_page, pattern_set.labels.pages[labels]))


def _create_host_formatter(
    pattern_set: PatternSet, labels: Int64Array, format_host: Callable[[str], str]
) -> Callable[[Int32Array], Cells]:
    """Return a function from nodes, whose pages are among `labels`, to their host column."""
    hosts, indices = np.unique(pattern_set.labels.hosts[labels], return_inverse=True)
    host_indices = np.zeros(len(pattern_set.labels.hosts), np.int32)
    host_indices[labels] = indices
    texts, label_indices = list(map(format_host, hosts)), pattern_set.labels.label_indices
    return lambda nodes: (host_indices[label_indices[nodes]], texts.__getitem__)


def _format_csv_host(host: str) -> str:
    return encode_csv([["", escape_formula(escape_unprintable(host))]]).decode().removesuffix("\n")


def _select_csv_prefixes(
    pattern_set: PatternSet, labels: Int64Array, steps: list[str], fields: list[str]
) -> AnyArray:
    """Return, by node, the index in _CSV_PREFIXES of the text that precedes its path.

    `steps` has the text of each of `labels`, and `fields` has that text as a CSV field. A path is
    quoted if any of its steps is, and is a formula if its first step is.
    """
    trie, label_indices = pattern_set.trie, pattern_set.labels.label_indices
    is_formula, is_quoted = np.zeros((2, len(pattern_set.labels.pages)), np.bool_)
    is_formula[labels] = [escape_formula(step) != step for step in steps]
    is_quoted[labels] = [field.startswith('"') for field in fields]
    indices = np.zeros(trie.size, np.int8)
    if is_formula.any():
        indices += sum_over_prefixes(trie, is_formula[label_indices] & (trie.parent == NONE)) > 0
    if is_quoted.any():
        indices[sum_over_prefixes(trie, is_quoted[label_indices]) > 0] += 2
    return indices


def _encode_json(value: object) -> str:
    return msgspec.json.encode(value).decode()


def _encode_json_member(name: str, value: object) -> str:
    return f',"{name}":{_encode_json(value)}'


def _compute_column_width(title: str, numbers: Int32Array) -> int:
    return max(len(title), len(f"{numbers.max(initial=0):,}"))
