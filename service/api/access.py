"""Who may ask: keys, and the checks that keep strangers and web pages off a keyless server."""

import re
from functools import lru_cache
from hashlib import sha256
from hmac import compare_digest
from ipaddress import ip_address

from starlette.types import Scope

from service.api.errors import ApiError
from service.api.settings import Settings

Headers = dict[bytes, bytes]

_HEALTH_ROUTE = re.compile(
    r"/health|/v2/health/(live|ready)|/v2/models/[^/]+(/versions/[^/]+)?/ready"
)
# They hold no data, and a browser must load them before it can ask for a key.
_PAGE = re.compile(r"(GET|HEAD) (/|/docs|/openapi\.json|/(console|docs-assets)/[\w.-]+)")
# All that a station's key opens. Not `/trial`: a station must get no decision that is not logged.
_STATION_ROUTE = re.compile(
    r"""(
        POST[ ]( /predict | /predict/batch | /screen | /v2/models/[^/]+(/versions/[^/]+)?/infer )
        | GET[ ]( /model | /v2 | /v2/models/[^/]+(/versions/[^/]+)? )
    )/*""",
    re.VERBOSE,
)
_FINGERPRINT_DIGITS = 8
_NEEDS_ANOTHER_KEY = b"www-authenticate", b'Bearer error="insufficient_scope"'  # RFC 6750


class Access:
    def __init__(self, settings: Settings) -> None:
        self._keys = [key.encode() for key in settings.api_keys]
        self._station_keys = [key.encode() for key in settings.station_keys]
        self._has_keys = bool(self._keys or self._station_keys)
        self._anonymous = settings.allow_anonymous
        self._hosts = settings.allowed_hosts

    def check(self, scope: Scope, path: str, headers: Headers) -> None:
        error = self.find_error(scope, f"{scope['method']} {path}", headers)
        if error and not _HEALTH_ROUTE.fullmatch(path):
            raise error

    def find_error(self, scope: Scope, route: str, headers: Headers) -> ApiError | None:
        """Why this caller may not use a route, such as `GET /model`."""
        if b"origin" in headers and not self._is_own_origin(scope, headers):
            return ApiError(
                403, "requests from another site's pages are refused (the Origin header)"
            )
        if self._has_keys:
            return self._find_key_error(route, headers)
        if not self._anonymous and not _is_local(scope, headers):
            return ApiError(
                403, "this server has no keys, so it serves only loopback; set CHIPQA_API_KEYS"
            )
        if (self._hosts or not self._anonymous) and not self._is_own_host(scope, headers):
            return ApiError(
                403,
                "this server has no keys, so it refuses a foreign Host header; "
                "call it as localhost, or set CHIPQA_ALLOWED_HOSTS",
            )
        return None

    def account(self, scope: Scope, headers: Headers) -> str:
        """The account of a caller who was let in, for the record."""
        for offer in _offered_keys(headers):
            if _is_among([offer], self._keys):
                return f"key {sha256(offer).hexdigest()[:_FINGERPRINT_DIGITS]}"
        return f"no key, from {(scope['client'] or ['a socket'])[0]}"

    def _find_key_error(self, route: str, headers: Headers) -> ApiError | None:
        offers = _offered_keys(headers)
        is_station = _is_among(offers, self._station_keys)
        if is_station and _STATION_ROUTE.fullmatch(route):
            return None
        if _is_among(offers, self._keys) or _PAGE.fullmatch(route):
            return None
        if is_station:
            cause = "a station's key may only decide, screen and read /model; "
            return ApiError(403, cause + "this needs one of CHIPQA_API_KEYS", _NEEDS_ANOTHER_KEY)
        return ApiError(401, "send a valid key, as Authorization: Bearer or X-API-Key")

    def _is_own_host(self, scope: Scope, headers: Headers) -> bool:
        """A page can point its own name at this machine (DNS rebinding), but not hide the name."""
        host = _host_name(headers.get(b"host", b"localhost"))
        return _is_loopback(host) or host in self._hosts or host == (scope["server"] or [None])[0]

    def _is_own_origin(self, scope: Scope, headers: Headers) -> bool:
        site = headers[b"origin"].partition(b"://")[2]
        if site and site == headers.get(b"host"):
            return self._has_keys or self._is_own_host(scope, headers)
        # A gateway may have rewritten Host. Other ports of this machine are other sites.
        return _host_name(site) in self._hosts and not _is_loopback(_host_name(site))


def _offered_keys(headers: Headers) -> list[bytes]:
    offers = [headers[b"x-api-key"]] if b"x-api-key" in headers else []
    if b"authorization" in headers:
        scheme, _, token = headers[b"authorization"].partition(b" ")
        if scheme.lower() == b"bearer":
            offers.append(token.strip())
    return offers


def _is_among(offers: list[bytes], keys: list[bytes]) -> bool:
    found = False
    for key in keys:
        for offer in offers:
            found |= compare_digest(key, offer)  # its time follows the second's length
    return found


def _is_local(scope: Scope, headers: Headers) -> bool:
    # A proxy on this machine connects from loopback on behalf of anyone.
    if b"x-forwarded-for" in headers or b"forwarded" in headers or b"x-real-ip" in headers:
        return False
    return bool(scope["client"]) and _is_loopback(scope["client"][0])


@lru_cache(maxsize=256)
def _host_name(authority: bytes) -> str:
    return re.sub(r":\d*$", "", authority.decode("latin-1")).strip("[]").lower()


@lru_cache(maxsize=256)
def _is_loopback(host: str) -> bool:
    try:
        return ip_address(host.removeprefix("::ffff:")).is_loopback
    except ValueError:
        return host == "localhost"
