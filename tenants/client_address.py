"""Where a request came from."""

from ipaddress import IPv4Address, IPv6Address, ip_address

from django.conf import settings


def client_address(peer: str, forwarded_for: str | None) -> str:
    """Empty if unknown. Only a trusted proxy is believed, and only for the hop that it added."""
    hops = forwarded_for.split(",") if forwarded_for and settings.SPACE_BEHIND_PROXY else []
    try:
        address = _plain(peer)
        trusted = address.is_loopback or _is_proxy(address)
        while hops and trusted:
            trusted = _is_proxy(address := _plain(hops.pop()))
    except ValueError:
        return ""
    return str(address).partition("%")[0]


def _plain(text: str) -> IPv4Address | IPv6Address:
    address = ip_address(text.strip())
    return getattr(address, "ipv4_mapped", None) or address


def _is_proxy(address: IPv4Address | IPv6Address) -> bool:
    return any(address in network for network in settings.SPACE_TRUSTED_PROXIES)
