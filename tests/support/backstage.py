"""Runs functions inside Django on a running portal's data folder, in a process that stays for the next call.

Starting Django takes most of a second, and tests need hundreds of tenants and members.
"""

import json
import subprocess
import sys
import threading
import traceback
from contextlib import redirect_stdout
from importlib import import_module
from io import StringIO


class Backstage:
    def __init__(self, environment):
        self._lock = threading.Lock()
        self._process = subprocess.Popen(
            [sys.executable, "-m", __name__],
            env=environment,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        )

    def call(self, function, *arguments, **options):
        with self._lock:
            order = [function.__module__, function.__name__, arguments, options]
            print(json.dumps(order), file=self._process.stdin, flush=True)
            failure, result = json.loads(self._process.stdout.readline())
        assert not failure, failure
        return result

    def close(self):
        self._process.kill()
        self._process.communicate()


def printed_by_space(*words):
    from space_portal.cli import main

    with redirect_stdout(StringIO()) as printed:
        assert main(words) == 0
    return printed.getvalue().strip()


def _serve():
    import django
    from django.db import connections

    django.setup()
    for line in sys.stdin:
        module, name, arguments, options = json.loads(line)
        try:
            answer = json.dumps([None, getattr(import_module(module), name)(*arguments, **options)])
        except Exception:
            answer = json.dumps([traceback.format_exc(), None])
        connections.close_all()
        print(answer, flush=True)


if __name__ == "__main__":
    _serve()
