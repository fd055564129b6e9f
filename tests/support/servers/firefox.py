"""Debian's Firefox, driven by Mozilla's Marionette client."""

import contextlib
import json
import os

from tests.support.servers.polling import wait_until
from tests.support.servers.processes import find_free_port, find_program, is_listening, run_process

OFFLINE_PREFERENCES = {
    "app.normandy.enabled": False,
    "app.update.disabledForTesting": True,
    "browser.region.network.url": "",
    "datareporting.healthreport.uploadEnabled": False,
    "datareporting.policy.dataSubmissionEnabled": False,
    "extensions.update.enabled": False,
    "network.captive-portal-service.enabled": False,
    "network.connectivity-service.enabled": False,
    "network.dns.disabled": True,  # no name resolves; an address such as 127.0.0.1 needs no DNS
    "network.proxy.type": 0,
    "network.trr.mode": 5,
    "toolkit.telemetry.enabled": False,
    "toolkit.telemetry.unified": False,
}


@contextlib.contextmanager
def launch_firefox(directory):
    """Yield a `Marionette` session of a headless Firefox whose new profile is in `directory`."""
    # pytest would resolve a lazy import of this plugin module in every run.
    from marionette_driver.marionette import Marionette

    port = find_free_port()
    preferences = OFFLINE_PREFERENCES | {"marionette.port": port}
    (directory / "user.js").write_text(
        "".join(f'user_pref("{key}", {json.dumps(value)});\n' for key, value in preferences.items())
    )
    command = [find_program("firefox-esr"), "--headless", "--marionette", "--profile", directory]
    with run_process(command, directory / "firefox.log", env=os.environ | {"HOME": str(directory)}):
        wait_until(lambda: is_listening(port))
        client = Marionette(port=port)
        client.start_session()
        try:
            yield client
        finally:
            client.delete_session()
