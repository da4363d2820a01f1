"""The stream protocol on both links, portal to node and node to guest (docs/protocol.md).

Standard library only: the guest carries a copy of this package.
"""

from space_runtime.wire.channel import Channel, Handler, Message, Stream, relay
from space_runtime.wire.errors import ProtocolError, WireError

NODE_PROTOCOL = "space.node.v1"
GUEST_PROTOCOL = 1

__all__ = [
    "GUEST_PROTOCOL",
    "NODE_PROTOCOL",
    "Channel",
    "Handler",
    "Message",
    "ProtocolError",
    "Stream",
    "WireError",
    "relay",
]
