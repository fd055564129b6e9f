"""Log lines, settings and assertions for a `DaemonProcess` that follows a file."""

from tests.support.servers.polling import DEFAULT_TIMEOUT_SECONDS

SHORT_SESSIONS = {"sessions__timeout": "2s", "sessions__lateness": "1s", "privacy__min_visitors": 1}
USER_AGENT = "Mozilla/5.0 (X11; Linux x86_64; rv:140.0) Gecko/20100101 Firefox/140.0"


def format_sessions(pages, visitor_count):
    """Return log lines in which each visitor views `pages`, one per second."""
    return "".join(
        f"198.18.7.{visitor} - - [05/Oct/1995:10:00:{second:02} +0000] "
        f'"GET {page} HTTP/1.1" 200 512 "-" "{USER_AGENT}"\n'
        for second, page in enumerate(pages)
        for visitor in range(visitor_count)
    )


def start_expecting_failure(miner, **changes):
    """Assert that a start exits with status 1 and leaves the state unmodified; return its log."""
    state_path = miner.state_directory / "state.sqlite"
    original_bytes = state_path.read_bytes()
    miner.log_path.unlink()
    assert miner.start(wait=False, **changes).process.wait(DEFAULT_TIMEOUT_SECONDS) == 1
    assert state_path.read_bytes() == original_bytes
    return miner.read_log()


def wait_for_sessions(miner, session_count):
    miner.wait_until(lambda: miner.get_json("/api/patterns").get("sessions") == session_count)
