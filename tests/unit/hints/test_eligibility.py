"""From log lines to the verdict on a page or a template."""

import itertools
import time

import pytest

from graphmine_daemon.batch.hints import fit_policy
from graphmine_daemon.batch.log_files import read_log_files
from graphmine_daemon.config.loader import load_config
from tests.support.builders.hints import BROWSER_USER_AGENT

START_SECONDS = 1_790_812_800
SEARCH, OWN = "https://search.example/", "https://shop.example/menu"


def format_request(client, seconds, request, status=200, referrer=OWN, **pairs):
    """Return a line. A `referrer` of None gives the Common format, which has no referrer field."""
    time_text = time.strftime("%d/%b/%Y:%T +0000", time.gmtime(START_SECONDS + seconds))
    request = request if " " in request else f"GET {request}"
    line = (
        f'198.18.{client // 256}.{client % 256} - - [{time_text}] "{request} HTTP/1.1" {status} 5'
    )
    if referrer is None:
        return f"{line}\n"
    pair_text = "".join(f' {key}="{value}"' for key, value in ({"purpose": "-"} | pairs).items())
    return f'{line} "{referrer}" "{BROWSER_USER_AGENT}"{pair_text}\n'


class LogBuilder:
    """Each call adds sessions of new clients, after all earlier ones."""

    def __init__(self, directory):
        self.lines, self._path, self._clients = [], directory / "log", itertools.count()
        self.add_clicks(9, "/about")

    def add_landings(self, count, page, referrer=SEARCH, **options):
        for client in itertools.islice(self._clients, count):
            self.lines.append(
                format_request(client, 60 * client, page, referrer=referrer, **options)
            )
        return self

    def add_clicks(self, count, page, after=None, **options):
        """Each client lands on /menu, makes any request `after`, and requests `page`."""
        for client in itertools.islice(self._clients, count):
            self.lines.append(format_request(client, 60 * client, "/menu", referrer=SEARCH))
            if after:
                self.lines.append(format_request(client, 60 * client + 30, after, 303))
            self.lines.append(format_request(client, 60 * client + 31, page, **options))
        return self

    def fit_policy(self, **hint_settings):
        self._path.write_text("".join(self.lines))
        config = load_config(None, {"hints": hint_settings})
        return fit_policy(read_log_files([self._path], config), config)

    def get_reason(self, page, **hint_settings):
        return self.fit_policy(**hint_settings).eligibility.pages[page].reason


@pytest.fixture
def log(tmp_path):
    return LogBuilder(tmp_path)


@pytest.mark.parametrize(
    ("count", "page", "options", "expected"),
    [
        (5, "/page", {}, "landings"),
        (4, "/page", {}, "no_evidence"),
        (9, "/page?utm_source=x", {}, "no_evidence"),
        (5, "/page", {"status": 304}, "landings"),
        (9, "/page", {"status": 206}, "no_evidence"),
        (9, "/page", {"referrer": OWN}, "no_evidence"),
        (9, "/page", {"referrer": "https://blog.shop.example/post"}, "no_evidence"),
        (9, "/page", {"referrer": "https://myshop.example/post"}, "landings"),
        (9, "/page", {"referrer": "-"}, "no_evidence"),
    ],
)
def test_landing_needs_outside_referrer_exact_url_and_200(log, count, page, options, expected):
    log.add_clicks(9, "/page").add_landings(count, page, **options)
    assert log.get_reason("/page") == expected


@pytest.mark.parametrize(
    ("count", "options", "expected"),
    [
        (30, {"after": "POST /entrar"}, "after_non_get"),
        (30, {"status": 302}, "redirects"),
        (30, {"set_cookie": 1}, "sets_cookie"),
        (3, {"status": 404}, "failing"),
        (3, {"status": 503, "purpose": "prefetch"}, "failing"),
        (2, {"status": 404}, "landings"),
    ],
)
def test_negative_evidence_overrides_landings_and_allow(log, count, options, expected):
    log.add_landings(20, "/page").add_clicks(count, "/page", **options)
    policy = log.fit_policy(allow=("/*",))
    assert policy.eligibility.pages["/page"].reason == expected
    assert "/page" not in dict(policy.get_hints(["/menu"], "", False))


def test_failing_page_recovers(log):
    log.add_landings(5, "/page").add_clicks(200, "/page", status=404, purpose="prefetch")
    assert log.add_clicks(20, "/page").get_reason("/page") == "failing"
    assert log.add_clicks(8, "/page", purpose="prefetch").get_reason("/page") == "landings"


def test_cookie_on_first_page_view_is_no_evidence(log):
    assert log.add_landings(9, "/page", set_cookie=1).get_reason("/page") == "landings"


@pytest.mark.parametrize(
    ("cache_control", "expected"),
    [("public, max-age=60", "cacheable"), ("private, max-age=60", "no_evidence")],
)
def test_publicly_cacheable_page_is_eligible(log, cache_control, expected):
    assert log.add_clicks(5, "/page", cache_control=cache_control).get_reason("/page") == expected


@pytest.mark.parametrize(
    ("has_cookie", "has_private_page", "expected"),
    [(True, False, "no_evidence"), (True, True, "cacheable"), (False, False, "cacheable")],
)
def test_site_wide_cache_control_is_no_evidence(log, has_cookie, has_private_page, expected):
    start = len(log.lines)
    log.add_clicks(9, "/carrinho/adicionar").add_landings(1, "/", set_cookie=int(has_cookie))
    log.lines[start:] = [f'{line[:-1]} cache_control="max-age=60"\n' for line in log.lines[start:]]
    log.add_landings(int(has_private_page), "/conta", cache_control="private")
    assert log.get_reason("/carrinho/adicionar") == expected


@pytest.mark.parametrize(
    ("pairs", "referrer", "expected"),
    [
        ({}, "https://shop.example/", "no_evidence"),
        ({}, OWN, "no_evidence"),
        ({"host": "shop.example"}, OWN, "no_evidence"),
        ({"host": "shop.example"}, SEARCH, "landings"),
    ],
)
def test_landing_needs_a_known_own_host(log, pairs, referrer, expected):
    log.lines.clear()
    [verdict] = log.add_landings(9, "/sair", referrer, **pairs).fit_policy().eligibility[0].values()
    assert verdict.reason == expected


@pytest.mark.parametrize(
    ("referrer", "expected"),
    [("https://blog.acme.co.uk/a", "no_evidence"), ("https://search.co.uk/", "landings")],
)
def test_sibling_host_is_not_another_site(log, referrer, expected):
    log.add_landings(9, "/sair", referrer)
    log.lines = [line.replace("shop.example", "shop.acme.co.uk") for line in log.lines]
    assert log.get_reason("/sair") == expected


def test_return_from_another_site_within_a_session_is_no_landing(log):
    log.add_clicks(9, "/pedido/concluir", referrer="https://bank.example/pay")
    log.lines = [f'{line[:-1]} host="shop.example"\n' for line in log.lines]
    assert log.get_reason("shop.example\t/pedido/concluir") == "no_evidence"


def test_often_clicked_page_without_entries_is_an_action_unless_allowed(log):
    log.add_clicks(40, "/sair")
    assert log.get_reason("/sair") == "never_entered"
    assert log.get_reason("/sair", allow=("/sa*",)) == "allowed"
    assert log.get_reason("/sair", allow=("/sa*",), never=("/SAIR",)) == "never"


def test_log_without_referrers_counts_only_first_sessions(log):
    log.lines = [
        format_request(client, seconds, page, referrer=None)
        for seconds, page in ((0, "/page"), (7_200, "/sair"))
        for client in range(9)
    ]
    assert (log.get_reason("/page"), log.get_reason("/sair")) == ("landings", "no_evidence")


def test_evidence_extends_across_numbers_only(log):
    for number in range(5):
        log.add_landings(2, f"/item/{number}").add_landings(5, f"/{number}")
        log.add_clicks(1, f"/adicionar/{number}", status=302)
    log.add_landings(9, "/few/1").add_landings(9, "/few/2")
    eligibility = (
        log.add_clicks(5, "/item/77").add_clicks(5, "/item/remover").fit_policy().eligibility
    )
    assert {name: verdict.reason for name, verdict in eligibility.templates.items()} == {
        "/item/<number>": "template",
        "/adicionar/<number>": "redirects",
    }
    assert eligibility.pages["/item/77"].reason == "template"
    assert eligibility.pages["/item/remover"].reason == "no_evidence"
    assert "/item/1" not in eligibility.pages  # it is not public


def test_evidence_extends_to_the_sections_above_landing_pages(log):
    for page in ("/loja/cafe/a", "/loja/cafe/b", "/loja/cha/c", "/sair/a", "/sair/b", "/sair"):
        log.add_landings(2, page)
    expected = {
        "/loja": "section",
        "/loja/": "section",
        "/loja/cafe": "no_evidence",
        "/loja/remover": "no_evidence",
        "/lo": "no_evidence",
        "/sair": "no_evidence",
        "/": "no_evidence",
    }
    for page in expected:
        log.add_clicks(5, page)
    verdicts = log.fit_policy().eligibility.pages
    assert {page: verdicts[page].reason for page in expected} == expected
    assert log.add_clicks(30, "/loja", set_cookie=1).get_reason("/loja") == "sets_cookie"


def test_one_client_cannot_support_a_section(log):
    log.add_clicks(9, "/sair")
    log.lines += [
        format_request(999, 7_200 * number, f"/sair/{letter}", referrer=SEARCH)
        for number, letter in enumerate("abcdefgh", 1)
    ]
    assert log.get_reason("/sair") == "no_evidence"


@pytest.mark.parametrize(
    ("page", "landing_count", "status", "expected"),
    [
        ("/2026/09/a-new-title/", 1, 200, "siblings"),
        ("/2026/09/a-new-title/", 0, 304, "no_evidence"),
        ("/2026/09/curtir/", 4, 304, "no_evidence"),
        ("/other/a-new-title/", 4, 200, "no_evidence"),
        ("/a-new-title/", 4, 200, "no_evidence"),
        ("/manual/new.html", 0, 304, "siblings"),
        ("/manual/sair.html", 4, 200, "no_evidence"),
        ("/manual/sair", 4, 304, "no_evidence"),
        ("/new.html", 0, 304, "no_evidence"),
        ("/conta/sair.html", 0, 304, "no_evidence"),
    ],
)
def test_document_among_landing_pages_needs_its_own_evidence(
    log, page, landing_count, status, expected
):
    for number, word in enumerate(("one", "two", "six")):
        for path in (f"/2026/0{number}/the-{word}-title/", f"/the-{word}-title/"):
            log.add_landings(2, path)
        for directory in ("/manual", "/conta", ""):
            log.add_landings(2, f"{directory}/{word}.html")
    log.add_clicks(5, "/conta/logout.html").add_landings(landing_count, page)
    assert log.add_clicks(5, page, status=status).get_reason(page) == expected


@pytest.mark.parametrize(
    ("format_string", "settings"),
    [
        ("/desinscription/{}" + "0f" * 12, {}),
        ("/desinscription/confirm/{}", {}),
        ("/desinscription/{}", {"never": ["/desinscription/*"]}),
    ],
)
def test_withheld_pages_support_no_section(log, format_string, settings):
    for letter in "abcdef":
        log.add_landings(1, format_string.format(letter))
    log.add_clicks(5, "/desinscription")
    assert log.get_reason("/desinscription", **settings) == "no_evidence"


@pytest.mark.parametrize("page", ["/conta", "/conta/sair.html"])
def test_related_pages_do_not_override_never_entered(log, page):
    for letter in "abc":
        log.add_landings(2, f"/conta/{letter}.html")
    assert log.add_clicks(39, page, status=304).get_reason(page) in {"section", "siblings"}
    assert log.add_clicks(1, page, status=304).get_reason(page) == "never_entered"


@pytest.mark.parametrize(
    ("page", "other_page", "click_count", "expected"),
    [
        ("/item/7/blue-cotton-shirt", "/item/8/red-wool-hat", 30, "siblings"),
        ("/item/7/blue-cotton-shirt", None, 40, "no_evidence"),
        ("/item/7/mettre-en-favori", "/item/8/mettre-en-favori", 5, "no_evidence"),
        ("/item/7/mettre-en-favori", "/item/8/vote", 5, "no_evidence"),
        ("/item/7/add-to-wishlist", None, 5, "no_evidence"),
        ("/item/7/log-me-out", None, 5, "no_evidence"),
        ("/conta/settings.html", None, 5, "siblings"),
        ("/conta/sair.html", "/conta/login", 5, "no_evidence"),
        ("/conta/clearHistory.html", None, 5, "no_evidence"),
        ("/conta/address_delete.html", None, 5, "no_evidence"),
    ],
)
def test_action_among_documents_is_no_sibling(log, page, other_page, click_count, expected):
    for number, word in enumerate(("one", "two", "six")):
        log.add_landings(2, f"/item/{number}/the-{word}-title")
        log.add_landings(2, f"/conta/{word}.html")
    if other_page:
        log.add_clicks(5, other_page)
    log.add_landings(1, page).add_clicks(click_count, page, status=304)
    assert log.get_reason(page) == expected
