"""Where a store is: a folder, or `s3://BUCKET/PREFIX?endpoint=URL&region=NAME`. Standard library only."""

from dataclasses import dataclass
from pathlib import Path
from urllib.parse import parse_qsl, unquote, urlsplit


@dataclass(frozen=True)
class BucketLocation:
    bucket: str
    prefix: str = ""
    endpoint: str | None = None
    region: str | None = None


Location = Path | BucketLocation


def parse_location(text: str) -> Location:
    """Raises ValueError, with words that follow the setting's name and never repeat its value."""
    parts = urlsplit(text)
    if parts.scheme in ("", "file") and not parts.netloc and parts.path.startswith("/"):
        return Path(unquote(parts.path) if parts.scheme else text)
    if parts.scheme != "s3" or not parts.netloc:
        raise ValueError("must be s3://BUCKET/PREFIX, or a folder's absolute path.")
    options = dict(parse_qsl(parts.query))
    endpoint = urlsplit(options.get("endpoint", "https://default"))
    if "@" in parts.netloc + endpoint.netloc:
        raise ValueError("must hold no key. Set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY.")
    if options.keys() - {"endpoint", "region"}:
        raise ValueError("takes only the options endpoint and region.")
    if endpoint.scheme not in ("http", "https") or not endpoint.hostname:
        raise ValueError("needs an endpoint such as https://s3.example.com.")
    prefix = unquote(parts.path).strip("/")
    return BucketLocation(
        parts.netloc, prefix and f"{prefix}/", options.get("endpoint"), options.get("region")
    )
