"""Where requests go and with which headers: from arguments first, then from the environment."""

import base64
import hashlib
import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from urllib.parse import SplitResult, parse_qsl, unquote, urlsplit

from wakeline.kernel.types.errors import SetupError
from wakeline.workers.models.http.redaction import SECRET_PREFIX_CHARS, Secrets

HEADER_NAME = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.ASCII)
HEADER_VALUE = re.compile(r"[\t -~]*")
DEFAULT_PORTS = {"http": 80, "https": 443}


@dataclass(frozen=True)
class Vendor:
    """The conventions of a vendor's official SDK."""

    name: str
    base_url: str
    key_variables: Mapping[str, str]
    """Each variable, with the header that carries its value. The first one that is set wins."""
    header_variables: Mapping[str, str] = field(default_factory=dict)
    fixed_headers: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Endpoint:
    provider: str
    host: str
    """Includes the port, unless it is the scheme's default."""
    url: str = field(repr=False)
    headers: Mapping[str, str] = field(repr=False)
    secrets: Secrets = field(repr=False)


def find_endpoint(
    vendor: Vendor, base_url: str | None, api_key: str | None, headers: Mapping[str, str]
) -> Endpoint:
    url_variable = f"{vendor.name.upper()}_BASE_URL"
    url, host = _split_url(
        base_url or _variable(url_variable) or vendor.base_url, "`base_url`" if base_url else url_variable
    )
    user, password = unquote(url.username or ""), unquote(url.password or "")
    private = (
        _variable_headers(vendor)
        | _key_and_custom_headers(vendor, api_key)
        | basic_header(user, password)
        | checked_headers(headers, "`headers`")
    )
    query_values = [value for _, value in parse_qsl(url.query)]
    return Endpoint(
        provider=f"{vendor.name}:{host}",
        host=host,
        url=url._replace(netloc=host, path=url.path.rstrip("/"), fragment="").geturl(),
        headers={**vendor.fixed_headers, **private},
        secrets=Secrets([*private.values(), user, password, url.query, *query_values]),
    )


def check_has_key(vendor: Vendor, endpoint: Endpoint) -> None:
    is_vendors = endpoint.host == urlsplit(vendor.base_url).netloc
    if is_vendors and endpoint.headers.keys().isdisjoint(vendor.key_variables.values()):
        raise SetupError(
            f"no API key for {endpoint.host}: set {' or '.join(vendor.key_variables)}, or pass `api_key=`. "
            f"For a server of your own, set {vendor.name.upper()}_BASE_URL"
        )


def plain_endpoint(kind: str, address: str, headers: Mapping[str, str]) -> Endpoint:
    """An endpoint for a URL that is used as given. Nothing comes from the environment."""
    url, host = _split_url(address, "`url`")
    user, password = unquote(url.username or ""), unquote(url.password or "")
    private = basic_header(user, password) | checked_headers(headers, "`headers`")
    query_values = [value for _, value in parse_qsl(url.query)]
    # Webhooks carry their key in the path.
    segments = [segment for segment in url.path.split("/") if len(segment) >= SECRET_PREFIX_CHARS]
    return Endpoint(
        # Agents on one host differ by path, which is stored only as a digest.
        provider=f"{kind}:{host}#{hashlib.sha256(ascii(url.path.rstrip('/')).encode()).hexdigest()[:8]}",
        host=host,
        url=url._replace(netloc=host, fragment="").geturl(),
        headers=private,
        secrets=Secrets([*private.values(), user, password, url.query, *query_values, *segments]),
    )


def _variable(name: str) -> str:
    return os.environ.get(name, "").strip()


def _split_url(text: str, source: str) -> tuple[SplitResult, str]:
    # The message does not quote the URL, which may hold a password.
    invalid = SetupError(f"{source} must be an http:// or https:// URL, such as http://localhost:11434/v1")
    try:
        url = urlsplit(str(text).strip())
        port = url.port
    except ValueError:
        raise invalid from None
    if url.scheme not in DEFAULT_PORTS or not url.hostname:
        raise invalid
    host = f"[{url.hostname}]" if ":" in url.hostname else url.hostname
    return url, host if port in (None, DEFAULT_PORTS[url.scheme]) else f"{host}:{port}"


def _variable_headers(vendor: Vendor) -> dict[str, str]:
    headers: dict[str, str] = {}
    for variable, header in vendor.header_variables.items():
        if value := _variable(variable):
            headers |= checked_headers({header: value}, variable)
    return headers


def _key_and_custom_headers(vendor: Vendor, api_key: str | None) -> dict[str, str]:
    """A custom header from the environment beats a key from there, but not one given as an argument."""
    custom_variable = f"{vendor.name.upper()}_CUSTOM_HEADERS"
    lines = [line.partition(":") for line in _variable(custom_variable).split("\n")]
    custom = checked_headers({name.strip(): value for name, colon, value in lines if colon}, custom_variable)
    if api_key is not None:
        return custom | _key_header(api_key, next(iter(vendor.key_variables.values())), "`api_key`")
    for variable, header in vendor.key_variables.items():
        if key := _variable(variable):
            return _key_header(key, header, variable) | custom
    return custom


def _key_header(key: str, header: str, source: str) -> dict[str, str]:
    if not isinstance(key, str):
        raise SetupError(f"{source} must be a string, not a {type(key).__name__}")
    if not key.strip():
        return {}
    return checked_headers({header: f"Bearer {key.strip()}" if header == "authorization" else key}, source)


def basic_header(user: str, password: str) -> dict[str, str]:
    if not user and not password:
        return {}
    return {"authorization": "Basic " + base64.b64encode(f"{user}:{password}".encode()).decode()}


def checked_headers(headers: Mapping[str, str], source: str) -> dict[str, str]:
    for name, value in headers.items():
        if not isinstance(name, str) or not HEADER_NAME.fullmatch(name):
            raise SetupError(f"{source} holds a name that an HTTP header cannot have")
        if not isinstance(value, str) or not HEADER_VALUE.fullmatch(value.strip()):
            raise SetupError(f"{source} must be printable ASCII on one line, to go in the header {name}")
    return {name.lower(): value.strip() for name, value in headers.items()}
