"""The [hints] section of the configuration."""

import re
from dataclasses import dataclass
from typing import Literal

from graphmine_stream.settings import define_setting, require_setting

HINT_MODES = ("on", "shadow", "off")
_COOKIE_NAME = re.compile(r"[^\x00-\x20\x7f;=]+")


@dataclass(frozen=True)
class HintSettings:
    """What is prefetched. `graphmine-stream hints` shows the effect of these settings."""

    mode: Literal["on", "shadow", "off"] = define_setting(
        "on",
        '"shadow" scores hints but delivers none, on any channel. "off" does neither, and is the '
        "kill switch.",
    )
    holdout: float = define_setting(
        0.05,
        "The share of visitors who get only the pointer-down rule, as the control group for "
        "measuring the effect of hints.",
    )
    max_waste: float = define_setting(
        0.25,
        "The budget for immediate prefetches: the expected number of unused ones per page view.",
    )
    immediate_probability: float | None = define_setting(
        None,
        "Minimum probability at which browsers prefetch a hint immediately, without a hover. If "
        "set, it replaces the threshold that `hints.max_waste` gives.",
        example=0.3,
    )
    prerender_probability: float | None = define_setting(
        None,
        "Minimum probability at which browsers prerender the most likely immediate hint, which "
        "runs that page's scripts. If unset, nothing is prerendered.",
        example=0.6,
    )
    min_probability: float = define_setting(0.05, "Minimum probability of a hint.")
    limit: int = define_setting(5, "Maximum number of hints for one page view.")
    allow: tuple[str, ...] = define_setting(
        (),
        "Pages that are safe to prefetch without evidence from the log. * matches any text.",
        example=["/docs/*"],
    )
    never: tuple[str, ...] = define_setting(
        (),
        "Pages never to prefetch, in any tier. * matches any text; case is ignored.",
        example=["/vote/*", "*/export"],
    )
    exclude_cookies: tuple[str, ...] = define_setting(
        (),
        "Visitors who send a cookie with one of these names get no rules. * matches any text. The "
        "proxy must pass the Cookie header.",
        example=["wordpress_logged_in_*", "sessionid"],
    )
    backoff: bool = define_setting(
        True,
        "Suspend immediate prefetches while prefetches fail or the logged response time is high.",
    )

    def __post_init__(self) -> None:
        requirement = f'must be "on", "shadow" or "off", got {self.mode!r}'
        require_setting(self.mode in HINT_MODES, "hints.mode", requirement)
        for key, probability in (
            ("hints.holdout", self.holdout),
            ("hints.prerender_probability", self.prerender_probability or 0),
            ("hints.min_probability", self.min_probability),
            ("hints.immediate_probability", self.immediate_probability or 0),
        ):
            requirement = f"must be between 0 and 1 (30% is 0.3), got {probability}"
            require_setting(0 <= probability <= 1, key, requirement)
        requirement = f"must be between 0 and 20, got {self.max_waste}"
        require_setting(0 <= self.max_waste <= 20, "hints.max_waste", requirement)
        requirement = f"must be between 1 and 20, got {self.limit}"
        require_setting(1 <= self.limit <= 20, "hints.limit", requirement)
        for key, patterns in (("hints.allow", self.allow), ("hints.never", self.never)):
            for pattern in patterns:
                requirement = f'a pattern must start with / or *, as in "/vote/*", got {pattern!r}'
                require_setting(pattern.startswith(("/", "*")), key, requirement)
        for name in self.exclude_cookies:
            requirement = f'expected a cookie name without a value, as in "sessionid", got {name!r}'
            require_setting(_COOKIE_NAME.fullmatch(name), "hints.exclude_cookies", requirement)
