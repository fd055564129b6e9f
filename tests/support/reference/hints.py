"""Reference implementations of the baseline predictors. Imports no product code."""

import itertools
from collections import Counter, defaultdict

from tests.support.reference.mining import collect_arcs, contains_pattern, find_frequent_patterns


def list_views(sessions):
    """Return (trail, next page or None) for each page view that `evaluate` uses."""
    normalized = ([page for page, _ in itertools.groupby(pages)][:60] for pages in sessions)
    return [
        (tuple(pages[:end]), [*pages, None][end])
        for pages in normalized
        for end in range(1, len(pages) + 1)
    ]


def train_baselines(sessions):
    """Return, by predictor name, a function from a trail to (page or None, probability) pairs."""
    successor_counts = defaultdict(Counter)
    for trail, next_page in list_views(sessions):
        for order in range(min(3, len(trail)) + 1):
            successor_counts[trail[len(trail) - order :]][next_page] += 1

    def get_distribution(context):
        counts = successor_counts[context]
        return [(page, count / counts.total()) for page, count in counts.items()]

    def predict_most_popular(trail):
        return [hint for hint in get_distribution(()) if hint[0] != trail[-1]]

    def predict_markov(trail):
        return get_distribution(trail[-1:])

    def predict_ppm(trail):
        for context in (trail[-3:], trail[-2:]):
            if successor_counts[context].total() >= 5:
                return get_distribution(context)
        return predict_markov(trail)

    return {"most-popular": predict_most_popular, "markov": predict_markov, "ppm": predict_ppm}


def train_pattern_rules(sessions, containment, min_count):
    """Return a function from a trail to (page, highest confidence of a rule that applies) pairs."""
    sessions = [trail for trail, next_page in list_views(sessions) if next_page is None]
    counts = find_frequent_patterns(sessions, min_count, containment, collect_arcs(sessions))

    def matches_trail(prefix, trail):
        if containment == "section":
            return trail[-len(prefix) :] == prefix
        return prefix[-1] == trail[-1] and contains_pattern(trail[:-1], prefix[:-1])

    def predict_pages(trail):
        scores = defaultdict(float)
        for pattern, count in counts.items():
            if len(pattern) > 1 and matches_trail(pattern[:-1], trail):
                scores[pattern[-1]] = max(scores[pattern[-1]], count / counts[pattern[:-1]])
        return scores.items()

    return predict_pages
