"""Where a request came from."""

from ipaddress import ip_address

from django.conf import settings


def client_address(peer: str, forwarded_for: str | None) -> str:
    """Empty if unknown. Only a proxy on this machine is believed, and only for the hop that it added."""
    try:
        address = ip_address(peer)
        address = getattr(address, "ipv4_mapped", None) or address
        if forwarded_for and settings.SPACE_BEHIND_PROXY and address.is_loopback:
            address = ip_address(forwarded_for.rpartition(",")[2].strip())
    except ValueError:
        return ""
    return str(getattr(address, "ipv4_mapped", None) or address).partition("%")[0]
