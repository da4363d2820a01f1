import uuid

import pytest

from tenants import keys
from tenants.encryption import root
from tenants.encryption.sealing import seal
from tenants.models import Tenant


def test_each_tenant_has_two_keys_of_its_own_and_stores_neither(owner, stranger):
    tenants = list(Tenant.objects.all())
    opened = {get(tenant) for tenant in tenants for get in (keys.data_key, keys.credentials_key)}
    assert len(opened) == 4 and {len(key) for key in opened} == {32}
    stored = b"".join(tenant.wrapped_data_key + tenant.wrapped_credentials_key for tenant in tenants)
    assert not any(key in stored for key in opened)


def test_a_wrapped_key_opens_only_for_its_tenant_and_purpose(owner, stranger):
    key = keys.new_key()
    wrapped = keys.wrap(owner.tenant, key)
    assert keys.unwrap(owner.tenant, wrapped) == key
    with pytest.raises(keys.KeyUnavailable):
        keys.unwrap(stranger.tenant, wrapped)
    stranger.tenant.wrapped_data_key = owner.tenant.wrapped_data_key
    owner.tenant.wrapped_data_key = owner.tenant.wrapped_credentials_key
    for tenant in (owner.tenant, stranger.tenant):
        tenant.save(update_fields=["wrapped_data_key"])
        with pytest.raises(keys.KeyUnavailable):
            keys.data_key(tenant)


def test_any_damage_is_noticed(owner):
    wrapped = keys.wrap(owner.tenant, keys.new_key())
    for index in range(len(wrapped)):
        for damaged in (
            wrapped[:index],
            wrapped[:index] + bytes([wrapped[index] ^ 1]) + wrapped[index + 1 :],
        ):
            with pytest.raises(keys.KeyUnavailable):
                keys.unwrap(owner.tenant, damaged)


def test_keys_wrapped_in_the_first_format_still_open(settings, tmp_path):
    settings.SPACE_SECRETS_DIR = tmp_path
    (tmp_path / "root-key").write_text("11" * 32)
    data = (
        "013fc7b1f656c5f0e61d8cd908be6a32dd2440ae35c6b58d888443800e66ff"
        "80379234a326bab4def386268fb4bfe0d5d0a148e817fffd7c440966eccc"
    )
    session = (
        "018f921d965850ddcdf669b7e1b31edc878b9ed30e4515eb82a2ee67768cf8"
        "6d3d96115ac76773c916e599f452ede1041840163e374fb48e0637e93ced"
    )
    tenant = Tenant(id=uuid.UUID(int=1), wrapped_data_key=bytes.fromhex(data))
    tenant.wrapped_credentials_key = seal(b"\x11" * 32, b"c" * 32, "credentials", tenant.pk)
    assert keys.data_key(tenant) == b"d" * 32
    assert keys.unwrap(tenant, bytes.fromhex(session)) == b"s" * 32


@pytest.mark.parametrize("failing", [1, 2])
def test_a_rotation_of_the_root_key_survives_being_cut_short(owner, settings, tmp_path, failing):
    (path := tmp_path / "root-key").write_text((settings.SPACE_SECRETS_DIR / "root-key").read_text())
    settings.SPACE_SECRETS_DIR = tmp_path
    data_key, sealed, writes = keys.data_key(owner.tenant), keys.seal_secret("test", b"value"), []

    def write(text):
        writes.append(text)
        if failing == len(writes) == 2:
            raise InterruptedError
        path.write_text(text)
        if failing == len(writes):
            raise InterruptedError

    with pytest.raises(InterruptedError):
        root.rotate(write)
    for _ in ("as it was left", "after another try"):
        assert (
            keys.data_key(Tenant.objects.get()) == data_key and keys.open_secret("test", sealed) == b"value"
        )
        root.rotate(path.write_text)
    assert len(path.read_text().split()) == 1
