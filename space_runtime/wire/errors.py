"""How a stream, or a whole link, fails."""


class WireError(Exception):
    """Ends one stream. The code is stable; the message is for people."""

    def __init__(self, code: str, message: str) -> None:
        super().__init__(message)
        self.code = code
        self.message = message


class ProtocolError(Exception):
    """The peer broke the protocol, so nothing more on this link can be believed."""
