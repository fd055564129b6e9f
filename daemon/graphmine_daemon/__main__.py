"""The entry point of the graphmine-stream command. Its imports are deferred: see `main`."""

import signal
import sys

lazy from graphmine_daemon.cli import app

_DAEMON_COMMANDS = (["run"], ["demo"])


def main() -> None:
    """Run the command in `sys.argv`.

    For a daemon, SIGHUP is blocked before the slow imports, because its default action ends the
    process. It stays pending until `ConfigReloader` has installed its handler.
    """
    if sys.argv[1:2] in _DAEMON_COMMANDS:
        signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGHUP})
    app.main()


if __name__ == "__main__":
    main()
