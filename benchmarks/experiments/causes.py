"""Why each failed claim fails, and how the algorithms compare with the papers' text."""

from pathlib import Path
from typing import NamedTuple

from benchmarks.experiments.report import Claim
from benchmarks.experiments.workloads import PAPER, SKEWED, WIKISPEEDIA

NASA = "NASA"
UNKNOWN_CAUSE = "cause not analysed"

TEXT_COMPARISON = Path(__file__).with_name("comparison.md").read_text(encoding="utf-8")


class Cause(NamedTuple):
    """An explanation, and the claims that it covers: a data set and a part of the statement."""

    title: str
    claims: list[tuple[str, str]]
    text: str


CAUSES = [
    Cause(
        "Few long paths",
        [
            (PAPER.name, "`selective` has"),
            (PAPER.name, "`phase-merging`"),
            (WIKISPEEDIA.name, "`selective` has"),
        ],
        "The three algorithms count pages and arcs alike, and differ only on longer paths. With "
        "exponential weights, 1,000 planted paths have a mean support of 0.1% before any "
        "corruption, so almost no longer path reaches 0.75%. On Wikispeedia `selective` is the "
        "cheapest at every point. It misses the 5% only with one partition, where no path is "
        "frequent only locally, and pages and arcs are most of the cost.",
    ),
    Cause(
        "The estimate ignores exits",
        [(workload.name, "marginally more") for workload in (PAPER, SKEWED, WIKISPEEDIA)],
        "By equation 1, the confidences of a page's arcs sum to 1, as if no session ended there. "
        "Along a chain of frequent arcs the estimate therefore hardly falls, and `selective` "
        "extends paths that no session has, most of all at low support. Each data set's first "
        "table shows that counting exits gives hardly more candidates than `level-wise`, at the "
        "price of more passes where paths are long.",
    ),
    Cause(
        "Merging is cheap on a sparse graph",
        [(SKEWED.name, "`selective` has"), (SKEWED.name, "sensitive to L")],
        "A generated page has 7.4 arcs on average, and Lemma 4 prunes each extension by an "
        "infrequent arc. So the uncounted candidate sets of `phase-merging` stay small, and it "
        "needs few passes. Passes are the main cost, because each one matches the frequent "
        "prefixes again. `level-wise` needs one per length, so both others are far cheaper. That "
        "leaves `selective` little to gain: at 0.75%, even with exact counts for estimates, it is "
        "less than 5% below `phase-merging`. On Wikispeedia, with 27 arcs a page, merging is as "
        "expensive at low support as the paper says.",
    ),
    Cause(
        "Most candidates are pages and arcs",
        [(SKEWED.name, "many more candidates"), (WIKISPEEDIA.name, "many more candidates")],
        "Every algorithm counts all pages and all arcs between frequent pages, which are most of "
        "the candidates at the higher supports. At the lowest, `selective` has many extra "
        "candidates of its own, because its [estimate ignores exits](#the-estimate-ignores-exits).",
    ),
    Cause(
        "Partitions of random sessions are alike",
        [(SKEWED.name, "number of partitions")],
        "Generated sessions are independent, and a tenth of them still has a threshold of 75. "
        "Every partition therefore has nearly the same frequent paths, and no algorithm's cost "
        "depends on their number.",
    ),
    Cause(
        "Small partitions have patterns of their own",
        [(WIKISPEEDIA.name, "number of partitions")],
        "A tenth of Wikispeedia has a threshold of 6, and its file keeps games with the same start "
        "and goal together. Each partition therefore has many paths that are frequent only there, "
        "which all three algorithms must count. `phase-merging` is the most sensitive, but not "
        "the only one.",
    ),
    Cause(
        "Each N has other planted paths",
        [(PAPER.name, "decreases with N"), (SKEWED.name, "decreases with N")],
        "Changing N draws a new graph and new paths. The cost then varies with the lengths of "
        "the heaviest paths, and the seeds at one N differ by more than the steps that go the "
        "wrong way. Skew adds to that, and keeps those paths frequent at any N.",
    ),
    Cause(
        "Players make few detours",
        [(WIKISPEEDIA.name, "far fewer patterns")],
        "`section` misses a pattern only if sessions leave it and come back to it. The paper's "
        "noise puts two pages between every two of a pattern's, whereas players look for a short "
        "route. `section` still misses a quarter of the patterns.",
    ),
    Cause(
        "A pass in memory is cheap",
        [(NASA, "GSP is"), (NASA, "SPADE is")],
        "The paper blames GSP's scans. Here a scan reads memory and follows only the trie's "
        "branches that a session has, whereas a join reads two whole lists even if it fails. At "
        "lengths 2 and 3 GSP therefore needs far fewer operations than BFS and DFS. SPADE counts "
        "the same pairs and then also builds their lists, so it is behind at length 2.",
    ),
    Cause(
        "DFS makes more joins",
        [(NASA, "DFS is")],
        "BFS joins a pattern only with its frequent siblings. DFS has no lists of those, so it "
        "tries every frequent page, and the candidates table shows the difference. A DFS that "
        "built each class first would make exactly the joins of BFS. Its advantage is memory, "
        "which this log does not exhaust.",
    ),
]


def find_cause(data_set: str, claim: Claim) -> str:
    """Return a Markdown link to the cause for which `claim` fails on `data_set`."""
    for title, claims, _ in CAUSES:
        if any(name == data_set and text in claim.statement for name, text in claims):
            return f"[{title}](#{title.lower().replace(' ', '-')})"
    return UNKNOWN_CAUSE


def render_causes() -> str:
    """Return the Markdown section that `find_cause` links to."""
    sections = (f"### {cause.title}\n\n{cause.text}\n" for cause in CAUSES)
    return "\n".join(["## Why claims fail\n", *sections])
