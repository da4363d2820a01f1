"""`python -m space_runtime.node`"""

import argparse
import asyncio
import fcntl
import os
import tempfile
from contextlib import ExitStack
from pathlib import Path

from space_runtime import logs
from space_runtime.host import heap
from space_runtime.node.program import Node
from space_runtime.setup.kit import Kit


def main() -> None:
    parser = argparse.ArgumentParser(
        prog="python -m space_runtime.node", description="Runs sandboxes for a portal."
    )
    parser.add_argument(
        "--store", help="a folder; a node that has joined reaches the store through its portal"
    )
    parser.add_argument("--kit", required=True, type=Path)
    parser.add_argument("--data-dir", type=Path)
    parser.add_argument("--portal", help="the portal's ws:// address; the token is in SPACE_NODE_TOKEN")
    parser.add_argument("--parent", type=int, help="leave when this process is no longer the parent")
    parser.add_argument("--pulse", type=int, help="a pipe, on which it says how soon it will speak again")
    parser.add_argument("--probe", action="store_true", help="print what this machine can run, and exit")
    parser.add_argument("--clear", action="store_true", help="remove every sandbox and its files, and exit")
    options = parser.parse_args()
    if not options.probe and not ((options.portal or options.clear) and options.data_dir):
        parser.error("--portal and --data-dir are needed, unless --probe is given")
    heap.begin_loading()
    logs.configure("node")
    if options.pulse is not None:
        os.set_inheritable(options.pulse, False)
    with ExitStack() as stack:
        if options.probe:
            options.data_dir = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="space-probe-")))
        options.data_dir.mkdir(mode=0o700, parents=True, exist_ok=True)
        node = Node(options.data_dir.resolve(), options.store, Kit.load(options.kit), options.portal or "")
        # An earlier node may still be freezing its sandboxes.
        fcntl.flock(stack.enter_context((options.data_dir / "lock").open("a")), fcntl.LOCK_EX)
        stack.callback(node.leave)
        node.enter()
        heap.end_loading()
        asyncio.run(
            node.report()
            if options.probe
            else node.clear()
            if options.clear
            else node.serve(options.parent, options.pulse)
        )


if __name__ == "__main__":
    main()
