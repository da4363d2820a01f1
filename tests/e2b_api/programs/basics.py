"""For any version of the Python SDK. With an argument, it goes through that proxy."""

import sys

from e2b import Sandbox

with Sandbox.create(**({"proxy": sys.argv[1]} if sys.argv[1:] else {})) as sandbox:
    sandbox.files.write("a/b.txt", "hello")
    print(sandbox.commands.run("cat a/b.txt").stdout, [each.name for each in sandbox.files.list("a")])
    sandbox.set_timeout(60)
