"""Checkpointed counters do not decrease when a crash rolls them back."""

from graphmine_daemon.metrics.families import create_counter, create_gauge
from graphmine_daemon.metrics.high_water_marks import FILE_NAME, HighWaterMarks
from graphmine_daemon.metrics.prefetch_collector import collect_prefetch_totals


def scrape_values(marks, value):
    """Return a checkpointed limit counter, one that is not checkpointed, and a gauge."""
    limit_counts = {"future_lines": value, "http_queries": value}
    families = [
        create_counter("limits", "", limit_counts, "limit"),
        create_gauge("size", "", value),
    ]
    return [sample.value for family in marks.raise_counters(families) for sample in family.samples]


def test_counter_stays_at_its_exported_value_until_it_is_passed(tmp_path):
    scrape_values(HighWaterMarks(tmp_path, is_resumed=False), 100)
    marks = HighWaterMarks(tmp_path, is_resumed=True)
    assert scrape_values(marks, 80) == [100, 80, 80]
    assert scrape_values(marks, 120) == [120, 120, 120]


def test_values_are_discarded_with_the_checkpoint_or_if_damaged(tmp_path):
    scrape_values(HighWaterMarks(tmp_path, is_resumed=False), 100)
    assert scrape_values(HighWaterMarks(tmp_path, is_resumed=False), 5) == [5, 5, 5]
    (tmp_path / FILE_NAME).write_text("{")
    assert scrape_values(HighWaterMarks(tmp_path, is_resumed=True), 1) == [1, 1, 1]


def test_redefined_funnel_restarts_from_zero(tmp_path):
    marks = HighWaterMarks(tmp_path, is_resumed=False)
    for total in (100, 0):
        (family,) = marks.raise_counters([create_counter("funnel_sessions", "", total)])
        assert family.samples[0].value == total


def test_wait_histogram_does_not_decrease(tmp_path):
    def scrape_waits(totals, is_resumed):
        marks = HighWaterMarks(tmp_path, is_resumed=is_resumed)
        *_, waits = marks.raise_counters(collect_prefetch_totals(totals))
        return [sample.value for sample in waits.samples if sample.labels["arm"] == "hints"]

    exported = scrape_waits(
        {"waits:hints:25": 2, "waits:hints:inf": 1, "wait_ms:hints": 9_500}, False
    )
    assert exported == [0, *[2] * 9, 3, 3, 9.5]
    assert scrape_waits({"waits:hints:25": 1}, True) == exported
