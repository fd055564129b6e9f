"""The [sessions] section of the configuration."""

from dataclasses import dataclass
from typing import Literal

from graphmine_stream.settings import Duration, define_setting, require_setting


@dataclass(frozen=True)
class SessionSettings:
    """How page views are grouped into sessions."""

    timeout: Duration = define_setting(
        Duration("30m"), "Inactivity of at least this duration starts a new session."
    )
    lateness: Duration = define_setting(
        Duration("20m"), "How long a session stays open after its timeout, for out-of-order lines."
    )
    max_pages: int = define_setting(
        1_000, "A session with more pages is split, and continues as a new session."
    )
    split: Literal["none", "forward-references"] = define_setting(
        "none", "forward-references: each maximal forward reference counts as a session."
    )
    drop_bots: bool = define_setting(
        True, "Leave out the sessions of bots. `sessions --dropped` lists them with the evidence."
    )
    max_open: int | None = define_setting(
        None,
        "Above this many open sessions, the longest idle close early. "
        "Unset: as many as memory allows.",
        example=2_000_000,
    )

    def __post_init__(self) -> None:
        require_setting(
            0 < self.timeout <= Duration("30d"),
            "sessions.timeout",
            f'use "1ms" to "30d", not "{self.timeout.text}"',
        )
        require_setting(
            self.lateness <= Duration("30d"),
            "sessions.lateness",
            f'use at most "30d", not "{self.lateness.text}"',
        )
        require_setting(
            1 <= self.max_pages <= 10**7,
            "sessions.max_pages",
            f"use 1 to 10,000,000, not {self.max_pages}",
        )
        require_setting(
            self.max_open is None or 1 <= self.max_open <= 10**8,
            "sessions.max_open",
            f"use 1 to 100,000,000, not {self.max_open}",
        )
