"""Parameters of the traversal generator. The defaults are those of section 6.2 of the paper."""

from dataclasses import dataclass
from typing import Literal

from graphmine_stream.settings import require_setting

Noise = Literal["substitute", "interleave"]

_MAX_ARC_COUNT = 50_000_000
_MAX_PLANTED_PAGE_COUNT = 10_000_000
_MAX_MEAN_LENGTH = 1000
_MAX_SKEW = 10


@dataclass(frozen=True)
class GeneratorSettings:
    """The options of `generate`. Raises `UserError` for a value that is out of range."""

    pages: int = 1000  # N in the paper: the number of pages
    fanout: int = 15  # F: the maximum out-degree
    length: float = 7  # L: the mean length of a planted path
    patterns: int = 1000  # P: the number of planted paths
    corruption: float = 0.25  # C: the mean fraction of a session's pages that are substituted
    correlation: float = 0.1  # the mean fraction of a planted path that the next one reuses
    noise: Noise = "substitute"
    seed: int = 1
    skew: float | None = None  # the Zipf exponent of the paths' weights; None for exponential ones

    def __post_init__(self) -> None:
        _require_range("pages", self.pages, 2)
        _require_range("fanout", self.fanout, 1, self.pages - 1)
        _require_range("length", self.length, 1, _MAX_MEAN_LENGTH)
        _require_range("patterns", self.patterns, 1)
        for key, fraction in (("corruption", self.corruption), ("correlation", self.correlation)):
            requirement = f"must be between 0 and 1 (25% is 0.25), got {fraction}"
            require_setting(0 <= fraction <= 1, key, requirement)
        require_setting(
            self.noise != "interleave" or self.corruption == GeneratorSettings.corruption,
            "corruption",
            f'applies only to noise "substitute", got {self.corruption} with noise "interleave"',
        )
        _require_range("skew", self.skew or 0, 0, _MAX_SKEW)
        _require_range("seed", self.seed, 0)
        _require_range("pages × fanout", self.pages * self.fanout, 1, _MAX_ARC_COUNT)
        _require_range("patterns × length", self.patterns * self.length, 1, _MAX_PLANTED_PAGE_COUNT)


def _require_range(key: str, value: float, minimum: int, maximum: int | None = None) -> None:
    if maximum is None:
        require_setting(value >= minimum, key, f"must be at least {minimum}, got {value:,}")
    else:
        requirement = f"must be between {minimum} and {maximum:,}, got {value:,}"
        require_setting(minimum <= value <= maximum, key, requirement)
