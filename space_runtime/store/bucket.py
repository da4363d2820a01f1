"""Blobs in an S3 bucket. Its credentials come from where AWS's own tools look for them."""

import os
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import cached_property
from itertools import islice
from typing import Any

import botocore.session
from botocore.config import Config
from botocore.exceptions import BotoCoreError, ClientError

from space_runtime.store.blobs import UNLIMITED, Blobs, byte_range
from space_runtime.store.errors import StoreError
from space_runtime.store.locations import BucketLocation
from space_runtime.store.pack_cache import PackCache

Lock = Callable[[str], AbstractContextManager[None]]

_ABSENT = ("NoSuchKey", "NotFound", "404")
_DELETED_AT_ONCE = 1000


class BucketBlobs:
    """A bucket has no locks, so `lock` must be one that all who collect or check this store share."""

    distant = True

    def __init__(self, location: BucketLocation, lock: Lock) -> None:
        self._location = location
        self._lock = lock
        self._packs = PackCache(self._fetch)
        # Of the folder that was listed last. The collector asks for the age of each of its packs.
        self._written_at: dict[str, float] = {}

    def get(self, name: str, offset: int = 0, length: int | None = None) -> bytes | None:
        return self._packs.get(name, offset, length)

    def put(self, name: str, *parts: bytes, replace: bool = True) -> None:
        if not replace and self._look_up(name) is not None:  # Some servers ignore the condition.
            return
        condition = {} if replace else {"IfNoneMatch": "*"}
        with _reported("written", "PreconditionFailed"):
            self._client.put_object(**self._object(name), Body=b"".join(parts), **condition)

    def names(self, folder: str) -> list[str]:
        prefix, found, written_at = self._key(folder.rstrip("/") + "/"), [], {}
        for page in self._pages(prefix, Delimiter="/"):
            found += [row["Prefix"][len(prefix) : -1] for row in page.get("CommonPrefixes", ())]
            for row in page.get("Contents", ()):
                found.append(row["Key"][len(prefix) :])
                written_at[row["Key"]] = row["LastModified"].timestamp()
        if folder.endswith("/packs"):
            self._written_at = written_at
        return [name for name in found if name]

    def age(self, name: str) -> float | None:
        if (at := self._written_at.get(self._key(name))) is None:
            at = self._look_up(name)
        return None if at is None else max(0.0, time.time() - at)

    def total_bytes(self, folder: str) -> int:
        return sum(row["Size"] for row in self._below(folder))

    def free_bytes(self) -> int:
        return UNLIMITED

    def adopt(self, name: str, source: Blobs, source_name: str) -> None:
        if (data := source.get(source_name)) is None:
            raise StoreError(f"{source_name} disappeared while it was being copied.")
        self.put(name, data)

    def delete(self, name: str) -> None:
        with _reported("written", *_ABSENT):
            self._client.delete_object(**self._object(name))
        self._packs.forget(name)

    def delete_folder(self, folder: str) -> None:
        while batch := [{"Key": row["Key"]} for row in islice(self._below(folder), _DELETED_AT_ONCE)]:
            with _reported("written"):
                wish = {"Objects": batch, "Quiet": True}
                refusals = self._client.delete_objects(Bucket=self._location.bucket, Delete=wish).get(
                    "Errors"
                )
            if refusals:
                raise StoreError(f"The store could not be written: {refusals[0].get('Code')}.")
        self._packs.forget(f"{folder}/")

    def tidy(self, folder: str) -> None:
        """An upload that breaks off leaves nothing."""

    def exclusive(self, folder: str) -> AbstractContextManager[None]:
        return self._lock(folder)

    def url_to_read(self, name: str, seconds: int) -> str:
        return self._signed("get_object", seconds, **self._object(name))

    def url_to_add(self, name: str, length: int, seconds: int) -> str:
        """For a PUT with `If-None-Match: *`. Some servers ignore that, so a name in use is refused here."""
        if self._look_up(name) is not None:
            raise StoreError(f"{name} is written already.")
        return self._signed(
            "put_object", seconds, **self._object(name), IfNoneMatch="*", ContentLength=length
        )

    def _signed(self, operation: str, seconds: int, **parameters: object) -> str:
        with _reported("reached"):
            url: str = self._client.generate_presigned_url(operation, parameters, ExpiresIn=seconds)
        return url

    def _fetch(self, name: str, offset: int, length: int | None) -> bytes | None:
        part = {"Range": wanted} if (wanted := byte_range(offset, length)) else {}
        with _reported("read", *_ABSENT):
            try:
                return bytes(self._client.get_object(**self._object(name), **part)["Body"].read())
            except ClientError as error:
                if _code(error) != "InvalidRange":
                    raise
                return b""
        return None

    def _look_up(self, name: str) -> float | None:
        with _reported("read", *_ABSENT):
            return float(self._client.head_object(**self._object(name))["LastModified"].timestamp())
        return None

    def _below(self, folder: str) -> Iterator[dict[str, Any]]:
        for page in self._pages(self._key(f"{folder}/")):
            yield from page.get("Contents", ())

    def _pages(self, prefix: str, **options: str) -> Iterator[dict[str, Any]]:
        with _reported("read"):
            pages = self._client.get_paginator("list_objects_v2")
            yield from pages.paginate(Bucket=self._location.bucket, Prefix=prefix, **options)

    def _key(self, name: str) -> str:
        return self._location.prefix + name

    def _object(self, name: str) -> dict[str, str]:
        return {"Bucket": self._location.bucket, "Key": self._key(name)}

    @cached_property
    def _client(self) -> Any:
        location = self._location
        config = Config(
            signature_version="s3v4",
            s3={"addressing_style": "path" if location.endpoint else "auto"},
            connect_timeout=3,
            read_timeout=20,
            retries={"mode": "standard", "total_max_attempts": 2},
            max_pool_connections=64,
            # Many servers that speak S3 lack AWS's newer checksums, and every object is verified anyway.
            request_checksum_calculation="when_required",
            response_checksum_validation="when_required",
        )
        session = botocore.session.get_session()
        region = location.region or os.environ.get("AWS_REGION") or session.get_config_variable("region")
        return session.create_client(
            "s3", region or "us-east-1", endpoint_url=location.endpoint, config=config
        )


def _code(error: ClientError) -> str:
    return str(error.response.get("Error", {}).get("Code"))


@contextmanager
def _reported(action: str, *harmless: str) -> Iterator[None]:
    """Tenants see these messages, so they name neither the bucket nor its address."""
    try:
        yield
    except ClientError as error:
        if _code(error) not in harmless:
            raise StoreError(f"The store could not be {action}: it answered {_code(error)}.") from None
    except BotoCoreError as error:
        raise StoreError(f"The store could not be reached ({type(error).__name__}).") from None
