"""Keeping an uploaded image until its build begins."""

from collections.abc import Iterable, Iterator

from django.db.models import F

from sandboxes import admission, storage, vaults
from snapshots.actions.collection import want_collection_for
from space_runtime.store.copying import put_stream
from tenants.coordination import turns
from tenants.errors import Invalid, RateLimited
from tenants.models import Member, Tenant


def store_archive(member: Member, chunks: Iterable[bytes]) -> str:
    """One at a time for a tenant, since its bytes count towards the quota only once they are stored."""
    tenant, size = member.tenant, 0

    def counted() -> Iterator[bytes]:
        nonlocal size
        for chunk in chunks:
            if (size + len(chunk)) >> 20 != size >> 20:
                admission.check_storage(tenant, adding_mb=(size + len(chunk)) >> 20)
            size += len(chunk)
            yield chunk
        if not size:
            raise Invalid("The body is empty. Send the archive as the request's body.")

    with turns.turn(f"uploading {tenant.pk}", 0) as taken:
        if not taken:
            raise RateLimited("Another image is being uploaded. Wait for it.", retry_after=10)
        try:
            with (
                vaults.reading(),
                vaults.tenant_vault(tenant).writer(keep_free=storage.keep_free()) as writer,
            ):
                address = put_stream(writer, counted()).hex()
                writer.commit()
        finally:
            want_collection_for(tenant.pk)  # Measures it exactly, or frees what a broken upload left.
        Tenant.objects.filter(pk=tenant.pk).update(stored_bytes=F("stored_bytes") + size)
    return address
