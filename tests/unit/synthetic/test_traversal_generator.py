"""The traversal generator and its output files."""

import hashlib
from itertools import pairwise

import numpy as np
import pytest

from graphmine_stream.errors import UserError
from graphmine_stream.synthetic.traversals.generator import TraversalGenerator
from graphmine_stream.synthetic.traversals.settings import GeneratorSettings
from graphmine_stream.synthetic.traversals.writers import (
    render_graph_file,
    render_log_file,
    render_sessions_file,
)
from tests.support.reference.mining import contains_pattern


def create_generator(**settings):
    return TraversalGenerator(GeneratorSettings(**settings))


def to_lists(sessions):
    return [sessions.pages[first:end].tolist() for first, end in pairwise(sessions.offsets)]


def get_arcs(generator):
    return set(zip(generator.graph.sources.tolist(), generator.graph.targets.tolist(), strict=True))


def is_simple_path(pages, arcs):
    return len(set(pages)) == len(pages) > 0 and arcs.issuperset(pairwise(pages))


def test_fanouts_are_uniform_on_93_percent_of_the_pages():
    fanouts = np.bincount(create_generator().graph.sources, minlength=1000)
    assert (fanouts > 0).sum() == 930
    assert set(fanouts) == set(range(16))
    assert fanouts[fanouts > 0].mean() == pytest.approx(8, abs=0.4)


@pytest.mark.parametrize("length", [3, 7, 12])
def test_planted_paths_follow_the_graph_and_have_the_mean_length(length):
    generator = create_generator(length=length)
    arcs = get_arcs(generator)
    assert generator.planted_paths.size == 1000
    assert all(is_simple_path(path, arcs) for path in to_lists(generator.planted_paths))
    assert generator.planted_paths.lengths.mean() == pytest.approx(length, rel=0.1)


@pytest.mark.parametrize("correlation", [0, 0.1, 0.5])
def test_correlation_is_fraction_shared_with_previous_path(correlation):
    paths = to_lists(create_generator(correlation=correlation).planted_paths)
    shared_count = sum(len(set(before) & set(after)) for before, after in pairwise(paths))
    assert shared_count / sum(map(len, paths)) == pytest.approx(correlation, abs=0.04)


@pytest.mark.parametrize(("skew", "weights"), [(0, [1, 1, 1]), (1, [6, 3, 2]), (2, [36, 9, 4])])
def test_skew_is_zipf_exponent_of_path_weights(skew, weights):
    generator = create_generator(patterns=3, corruption=0, skew=skew)
    sessions = to_lists(generator.generate_sessions(20_000))
    shares = [sessions.count(path) / 20_000 for path in to_lists(generator.planted_paths)]
    assert shares == pytest.approx(np.divide(weights, sum(weights)), abs=0.015)


@pytest.mark.parametrize("skew", [-1, 11, float("nan")])
def test_skew_out_of_range_is_rejected(skew):
    with pytest.raises(UserError, match="skew: must be between 0 and 10"):
        GeneratorSettings(skew=skew)


@pytest.mark.parametrize("corruption", [0, 0.25])
def test_corruption_is_fraction_of_substituted_pages(corruption):
    generator = create_generator(patterns=1, length=20, corruption=corruption)
    sessions = np.array(to_lists(generator.generate_sessions(2000)))
    assert (sessions != generator.planted_paths.pages).mean(axis=0) == pytest.approx(
        corruption, abs=0.04
    )
    assert all(len(set(session)) == len(session) for session in sessions)


def test_interleaving_adds_two_pages_per_arc_and_yields_simple_paths():
    generator = create_generator(patterns=20, noise="interleave")
    arcs, paths = get_arcs(generator), to_lists(generator.planted_paths)
    added_count = arc_count = 0
    for session in to_lists(generator.generate_sessions(500)):
        assert is_simple_path(session, arcs)
        planted = max((path for path in paths if contains_pattern(session, path)), key=len)
        added_count, arc_count = (
            added_count + len(session) - len(planted),
            arc_count + len(planted) - 1,
        )
    assert added_count / arc_count == pytest.approx(2, abs=0.25)


@pytest.mark.parametrize("noise", [{"corruption": 1}, {"noise": "interleave"}])
@pytest.mark.parametrize(("pages", "fanout"), [(2, 1), (3, 2), (12, 11), (50, 1)])
def test_graph_smaller_than_path_length_yields_sessions(noise, pages, fanout):
    generator = create_generator(pages=pages, fanout=fanout, length=30, patterns=20, **noise)
    sessions = to_lists(generator.generate_sessions(50))
    assert len(sessions) == 50
    assert all(0 < len(set(session)) == len(session) <= pages for session in sessions)


def test_seed_determines_sessions():
    first, repeated, other = (
        to_lists(create_generator(seed=seed).generate_sessions(50)) for seed in (1, 1, 2)
    )
    assert first == repeated != other


@pytest.mark.parametrize(
    ("noise", "expected"), [("substitute", "93dae623ed5290f8"), ("interleave", "c3ad5e3c5ca7df78")]
)
def test_output_for_seed_is_stable(noise, expected):
    """Benchmark inputs depend on these bytes. A change to NumPy's sampling also changes them."""
    generator = create_generator(noise=noise)
    blocks = [
        *render_graph_file(generator.graph),
        *render_sessions_file(generator, 500),
        *render_log_file(generator, 500),
    ]
    assert hashlib.sha256(b"".join(blocks)).hexdigest()[:16] == expected


def test_log_is_sorted_across_blocks():
    log = b"".join(render_log_file(create_generator(length=200, patterns=5), 1500)).splitlines()
    timestamps = [line.split()[3] for line in log]
    assert timestamps == sorted(timestamps)
    assert len(log) == len(create_generator(length=200, patterns=5).generate_sessions(1500).pages)


def test_zero_sessions_render_as_empty_file():
    generator = create_generator(patterns=5)
    assert b"".join([*render_sessions_file(generator, 0), *render_log_file(generator, 0)]) == b""
    assert b"".join(render_graph_file(generator.graph)).count(b"\n") == len(generator.graph.keys)


@pytest.mark.parametrize(
    "invalid_settings",
    [
        {"fanout": 1000},
        {"corruption": 25},
        {"corruption": 0.5, "noise": "interleave"},
        {"length": float("nan")},
        {"seed": -1},
        {"pages": 10**9},
        {"patterns": 10**9},
    ],
)
def test_invalid_setting_is_named_in_error(invalid_settings):
    with pytest.raises(UserError, match=next(iter(invalid_settings))):
        GeneratorSettings(**invalid_settings)
