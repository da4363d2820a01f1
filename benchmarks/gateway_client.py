"""`HOST PORT PROXY_PORT MEGABYTES`: times small requests on one connection, and then a download."""

import json
import os
import statistics
import sys
import time
from http.client import HTTPSConnection

REQUESTS = 300


def main(host: str, port: int, proxy: int, megabytes: int) -> None:
    connection = HTTPSConnection("127.0.0.1", proxy) if proxy else HTTPSConnection(host, port)
    if proxy:
        connection.set_tunnel(host, port)

    def seconds_for(size: int) -> float:
        began, received = time.perf_counter(), 0
        connection.request("GET", f"/{size}", headers={"Authorization": f"Bearer {os.environ['TOKEN']}"})
        reply = connection.getresponse()
        while piece := reply.read(2**20):
            received += len(piece)
        if reply.status != 200 or received < size * 2**20:
            sys.exit(f"Status {reply.status}, with {received} bytes.")
        return time.perf_counter() - began

    small = statistics.median(seconds_for(0) for _ in range(REQUESTS))
    print(json.dumps({"ms": small * 1000, "mb_per_s": megabytes * 2**20 / 1e6 / seconds_for(megabytes)}))


if __name__ == "__main__":
    main(sys.argv[1], *map(int, sys.argv[2:]))
