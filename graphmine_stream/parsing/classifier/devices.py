"""Finds the device class and the browser family of a user agent, using ua-parser's rules."""

import functools
import re

lazy from ua_parser import Domain, Resolver, load_lazy_builtins, regex

from graphmine_stream.datatypes.attributes import Browser, Device

# By a word in ua-parser's family name, such as "Chrome Mobile iOS".
_BROWSERS = frozendict(
    {browser.name.lower(): browser for browser in Browser if browser > Browser.OTHER}
    | {"chromium": Browser.CHROME}
)
_TABLET_TOKENS = ("iPad", "Tablet;", "Opera Tablet", "Kindle", "Silk/", "PlayBook")
_MOBILE_TOKENS = ("Mobi", "iPhone", "iPod", "Opera Mini", "Windows Phone", "MIDP", "UCWEB")
# Only Trident's number identifies a browser, Internet Explorer. Other rules match any digits.
_MAJOR_VERSION, _MINOR_VERSION = re.compile(r"/(?<!Trident/)\d+\b"), re.compile(r"\.\d+\b")


@functools.cache
def _load_resolver() -> Resolver:
    """Compile only the rules for browsers; those for device models take far longer."""
    browser_matchers, _, _ = load_lazy_builtins()
    return regex.Resolver((browser_matchers, [], []))


def zero_versions(agent: str) -> str:
    """Return `agent` with its version numbers set to 0, which changes neither of its classes."""
    return _MINOR_VERSION.sub(".0", _MAJOR_VERSION.sub("/0", agent))


def classify_browser(agent: str) -> Browser:
    """Return the family of a non-empty user agent. An in-app browser is OTHER."""
    result = _load_resolver()(agent, Domain.USER_AGENT).user_agent
    words = result.family.lower().split() if result else []
    return next((_BROWSERS[word] for word in words if word in _BROWSERS), Browser.OTHER)


def classify_device(agent: str) -> Device:
    """Return the device class of a non-empty user agent, which ua-parser does not provide.

    By the vendors' convention, a phone sends "Mobi", and Android without it is a tablet.
    """
    if any(token in agent for token in _TABLET_TOKENS):
        return Device.TABLET
    if any(token in agent for token in _MOBILE_TOKENS):
        return Device.MOBILE
    return Device.TABLET if "Android" in agent else Device.DESKTOP
