"""Access logs of visitors who prefetch and send beacons, and the report that they give."""

import numpy as np

from graphmine_stream.analytics.privacy import Privacy
from graphmine_stream.datatypes.attributes import compute_bucket
from graphmine_stream.measurement.report import ReportSettings, build_prefetch_report
from graphmine_stream.measurement.serving_history import Experiment, ServingHistory
from graphmine_stream.parsing.settings import LogSettings
from graphmine_stream.parsing.visitor_hasher import VisitorHasher
from graphmine_stream.windowing.settings import RAW_KEY_PREFIX
from tests.support.builders.log_lines import (
    BROWSER_USER_AGENT,
    HASH_KEY,
    SampleRequest,
    build_line,
)
from tests.support.builders.log_sessions import SITE, sessionize_lines

START_SECOND = SampleRequest().second
RESPONSE_BYTES = 731  # of every line
SERVER_SECONDS = 0.25  # of every line
# With these, a daemon gives each visit the bucket of `Visit.get_bucket`, and closes it quickly.
DAEMON_SETTINGS = {
    "privacy__secret": RAW_KEY_PREFIX + HASH_KEY.hex(),
    "sessions__timeout": "2s",
    "sessions__lateness": "1s",
}


class Visit:
    """The lines of one session, which lands on "/". Each method that adds lines returns it."""

    def __init__(self, index, second=START_SECOND, agent=BROWSER_USER_AGENT):
        self.address = f"198.18.{index >> 8}.{index & 255}"
        self.second, self.agent, self.page, self.lines = second, agent, "-", []
        self._add_line("/", destination="document")
        self._show_page("/", "network", 900)

    def get_bucket(self):
        hasher = VisitorHasher(LogSettings(), HASH_KEY)
        return compute_bucket(hasher.hash_visitor(self.address, self.agent, ""))

    def prefetch_page(self, page, status=200):
        return self._add_line(page, status, "document", "prefetch")

    def click_link(self, page, wait_ms=None, *, is_prefetched=False):
        """Open `page` a second later. With `wait_ms`, send a beacon."""
        if is_prefetched:
            self.prefetch_page(page)
        self.second += 1
        if not is_prefetched:
            self._add_line(page, destination="document")
        return self._show_page(page, "prefetch" if is_prefetched else "network", wait_ms)

    def send_beacon(self, delivery_type, wait_ms, page):
        return self._add_line(f"/graphmine-beacon/{delivery_type}/{wait_ms}{page}", 204, "empty")

    def _show_page(self, page, delivery_type, wait_ms):
        self.page = page
        self._add_line("/site.css", destination="style")
        return self if wait_ms is None else self.send_beacon(delivery_type, wait_ms, page)

    def _add_line(self, target, status=200, destination="-", purpose="-"):
        referrer = self.page if self.page == "-" else SITE + self.page
        fields = {"client": self.address, "second": self.second, "agent": self.agent}
        line = build_line(target=target, status=status, referrer=referrer, **fields)
        suffix = f'rt="{SERVER_SECONDS}" dest="{destination}" purpose="{purpose}"'
        self.lines.append(f"{line} {suffix}\n")
        return self


def format_visits(visits):
    return "".join(line for visit in visits for line in visit.lines)


def generate_visits(indices, holdout=0.5, second=START_SECOND):
    """Return visits in which hints prefetch the one click, and save about 300 ms.

    Two in three click /product, and every second of those continues to /cart, in both arms. Each
    visit with hints also has an unused prefetch, and one in ten has a failed one.
    """
    visits = []
    for index in indices:
        visit = Visit(index, second)
        has_hints = visit.get_bucket() >= holdout * 10_000
        if has_hints:
            visit.prefetch_page("/offers")
            if index % 10 == 0:
                visit.prefetch_page("/gone", 404)
        wait_ms = index * 7 % 40 + (0 if has_hints else 300)
        visit.click_link(
            "/product" if index % 3 else "/offers/old", wait_ms, is_prefetched=has_hints
        )
        visits.append(visit.click_link("/cart") if index % 3 == 1 else visit)
    return visits


def build_history(mode="on", holdout=0.5):
    """Return a history in which these settings have been served since before `START_SECOND`."""
    return ServingHistory().record_experiment(Experiment(mode, holdout), START_SECOND - 60)


def build_report(visits, history=None, private_pages=(), min_visitors=1, **settings):
    """Return the `PrefetchReport` of `visits`. `settings` are those of `ReportSettings`."""
    window, _ = sessionize_lines(format_visits(visits).encode())
    names = window.names.get_strings(np.arange(window.names.size))
    privacy = Privacy(~np.isin(names, private_pages), min_visitors)
    history = history or build_history()
    return build_prefetch_report(window, privacy, history, ReportSettings(**settings))
