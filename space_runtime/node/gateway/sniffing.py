"""What a client speaks, from its first bytes."""

import re
from typing import Literal

from space_runtime.node.gateway import limits
from space_runtime.node.gateway.pipes import Pipe, Rewound, read_within

Speech = Literal["tls", "http", "other"]

_REQUEST_LINE = re.compile(rb"\s{0,8}[A-Za-z_-]{1,32} +\S+ +HTTP/")
_COULD_BECOME_ONE = re.compile(rb"\x16|\s{0,8}([A-Za-z_-]{1,32}( +([!-~]+( +(H|HT|HTT|HTTP)?)?)?)?)?")
_MOST_READS = 64


async def sniff(pipe: Pipe, data: bytes, patience: float) -> tuple[Speech, Pipe]:
    """`data` has been read already. The pipe that is returned starts with it again."""
    for _ in range(_MOST_READS):
        if len(data) > limits.MAX_HEAD_BYTES or not _COULD_BECOME_ONE.fullmatch(data):
            break
        if not (more := await read_within(pipe, patience)):
            return "other", Rewound(pipe, data)
        data += more
    if data.startswith(b"\x16\x03"):
        return "tls", Rewound(pipe, data)
    is_http = _REQUEST_LINE.match(data) or _COULD_BECOME_ONE.fullmatch(data)
    return "http" if is_http else "other", Rewound(pipe, data)
