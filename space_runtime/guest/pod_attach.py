"""What the node execs in a pod's link container. It lends its stdin and stdout to `pod_link`, and waits."""

import os
import socket
import sys
import time

# In the pod's network namespace, and gone before any user's code runs.
GUEST_SOCKET = "\0space-link"
# In a volume that the sandbox does not have.
NODE_SOCKET = "/run/link"

_CONNECT_TRIES = 6000


def main() -> None:
    with socket.socket(socket.AF_UNIX) as link:
        for _ in range(_CONNECT_TRIES):
            if not link.connect_ex(NODE_SOCKET):
                break
            time.sleep(0.01)
        socket.send_fds(link, [sys.argv[2].encode()], [0, 1])
        os.close(0)
        link.recv(1)
