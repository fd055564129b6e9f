"""The built-in denylist of `UrlSafetyFilter`."""

import pytest

from graphmine_stream.hints.url_safety import UrlSafetyFilter

UNSAFE_PATHS = """
    /logout /Logout.aspx /user/log-out /account/sign_out /doLogoff /LogOut /%6Cogout /l%256Fgout
    /cart /cart/add/3 /add-to-cart/3 /shoppingcart /ViewCart.do /basket /checkout/step-1
    /posts/3/delete /deleteAccount /item/remove /newsletter/unsubscribe /admin /wp-admin/edit.php
    /phpmyadmin/ /login /oauth/callback /password/new /verify/me /search?q=1 /a;jsessionid=1 /a#b
    /r/9f86d081884c7d659a2feaa0c55ad015 /d/123e4567-e89b-12d3-a456-426614174000
    /s/Xk3_pQ9z-Lm2vB7nR4tY /to/ann@example.com /to/ann%40example.com
    //evil.example/a /\\evil.example /%2Fevil.example /%5cevil.example /a//b /a/../b /a/%2E%2e/b
    http://evil.example/ a /a%0d%0aSet-Cookie:x /<script> /a"b /é /100% /Abmelden /d%C3%A9connexion
"""
SAFE_PATHS = """
    / /docs/ /products/iphone-15-pro-256gb /cartoons /sport/badminton /sport/basketball /bags/tote
    /blog-outline /catalog/outdoor /authors/descartes /shuttle/missions/sts-69/mission-sts-69.html
    /wiki/Apollo_11_(1969_Moon_landing) /c++/intro /caf%C3%A9 /news/2026/10/05/1234567 /@ann
    /.well-known/about /a%20b /p/B07XJ8C8F5
    /products/leather-bag /how-to-remove-stains /blog/pay-gap /adminton
"""


@pytest.mark.parametrize("path", [*UNSAFE_PATHS.split(), "POST /buy", "/" + "a/" * 300, "/a\n", ""])
def test_unsafe_path_is_rejected(path):
    assert not UrlSafetyFilter().is_safe(path)


@pytest.mark.parametrize("path", SAFE_PATHS.split())
def test_safe_path_is_accepted(path):
    assert UrlSafetyFilter().is_safe(path)


@pytest.mark.parametrize(
    ("path", "expected"),
    [
        ("/?p=12", True),
        ("/index.php?do=shop/shoes&p=1", True),
        ("/?p=12&other=1", False),
        ("/?do=logout", False),
        ("/?do=checkout/step&p=1", False),
        ("/logout?p=1", False),
        ("/like?p=1", False),
        ("/a/..?p=1", False),
        ("/?p=1?p=2", False),
        ("/?p=9f86d081884c7d659a2feaa0c55ad015", False),
    ],
)
def test_kept_query_is_checked_like_a_path(path, expected):
    assert UrlSafetyFilter(["/like"], ["p", "do"]).is_safe(path) == expected
