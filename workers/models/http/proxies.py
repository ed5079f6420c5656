"""Which proxy the environment names for a URL. httpx's own reading of `NO_PROXY` knows no address ranges."""

import ipaddress
from contextlib import suppress
from urllib.request import getproxies, proxy_bypass_environment  # type: ignore[attr-defined]

import httpx


def proxy_for(url: httpx.URL) -> str | None:
    settings = getproxies()
    proxy = settings.get(url.scheme) or settings.get("all")
    if not proxy or any(_covers(each.strip(), url) for each in settings.get("no", "").split(",")):
        return None
    return proxy if "://" in proxy else f"http://{proxy}"


def _covers(entry: str, url: httpx.URL) -> bool:
    with suppress(ValueError):
        return ipaddress.ip_address(url.host) in ipaddress.ip_network(entry.strip("[]"), strict=False)
    name = entry.removeprefix(f"{url.scheme}://").removeprefix("all://").replace("*.", ".")
    return bool(proxy_bypass_environment(url.netloc.decode(), {"no": name}))
