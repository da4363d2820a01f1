"""What can go wrong in the store. No message holds a key or stored content."""


class StoreError(Exception):
    """The store could not do what was asked."""


class WrongKey(StoreError):
    """The key does not open this vault."""


class CorruptData(StoreError):
    """Stored bytes are not what was written."""


class MissingData(CorruptData):
    """Nothing is stored at an address: it was collected or lost, or never committed."""


class PathError(StoreError):
    """A path is of no use: `code` is `not_found`, `is_a_folder`, `not_a_folder`, `invalid` or `too_large`."""

    def __init__(self, code: str, message: str) -> None:
        super().__init__(message)
        self.code = code
