"""One asynchronous interface to a tab of Chromium or of Firefox."""

import asyncio
import contextlib

from tests.support.servers.chromium import launch_browser
from tests.support.servers.firefox import launch_firefox


class ChromiumTab:
    def __init__(self, page):
        self.open_url, self.hover_element = page.goto, page.hover
        self.reload_page, self.go_back = page.reload, page.go_back
        self.evaluate_script = page.evaluate
        self._page = page

    async def click_link(self, selector):
        async with self._page.expect_navigation():
            await self._page.click(selector)


class FirefoxTab:
    """Calls Marionette on a thread, so that servers on the event loop keep responding."""

    def __init__(self, client):
        self._client = client

    async def open_url(self, url):
        await asyncio.to_thread(self._client.navigate, url)

    async def reload_page(self):
        await asyncio.to_thread(self._client.refresh)

    async def go_back(self):
        await asyncio.to_thread(self._client.go_back)

    async def evaluate_script(self, expression):
        script = f"return ({expression})"
        return await asyncio.to_thread(self._client.execute_script, script, sandbox=None)

    async def click_link(self, selector):
        await asyncio.to_thread(self._find_element(selector).click)

    async def hover_element(self, selector):
        mouse = self._client.actions.sequence("pointer", "mouse", {"pointerType": "mouse"})
        mouse.pointer_move(0, 0, origin=self._find_element(selector))
        await asyncio.to_thread(mouse.perform)

    def _find_element(self, selector):
        return self._client.find_element("css selector", selector)


@contextlib.asynccontextmanager
async def open_tab(browser_name, directory):
    """Yield a tab of a new "chromium" or "firefox", whose files are in `directory`."""
    if browser_name == "firefox":
        with launch_firefox(directory) as client:
            yield FirefoxTab(client)
    else:
        async with launch_browser() as browser:
            yield ChromiumTab(await browser.new_page())
