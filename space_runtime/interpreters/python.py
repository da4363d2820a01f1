"""Python cells, on IPython."""

from __future__ import annotations

import base64
import contextlib
import importlib
import json
import re
import sys
import tempfile
import warnings
from typing import Any

from space_runtime.interpreters import libraries, serving, tables

# Completion is never asked for, and its library takes longer to import than IPython itself.
sys.modules["jedi"] = None  # type: ignore[assignment]
serving.require("IPython", "ipython")
del sys.modules["jedi"]

from IPython.core.displayhook import DisplayHook  # noqa: E402
from IPython.core.displaypub import DisplayPublisher  # noqa: E402
from IPython.core.formatters import BaseFormatter  # noqa: E402
from IPython.core.interactiveshell import InteractiveShell  # noqa: E402
from traitlets import ObjectName, Unicode  # noqa: E402
from traitlets.config import Config  # noqa: E402

_COLOURS = re.compile(r"\x1b\[[0-9;]*m")


def _publish(data: dict[str, Any], *, main: bool) -> None:
    fit = {}
    for kind, value in data.items():
        value = base64.b64encode(value).decode() if isinstance(value, bytes) else value
        with contextlib.suppress(TypeError, ValueError, RecursionError):
            json.dumps(value, allow_nan=False)
            fit[str(kind)] = value
    serving.send_result(fit, main=main)


class _LastValue(DisplayHook):
    def write_output_prompt(self) -> None:
        """There are no prompts."""

    def write_format_data(self, format_dict: dict[str, Any], md_dict: Any = None) -> None:
        _publish(format_dict, main=True)

    def cull_cache(self) -> None:
        with warnings.catch_warnings():  # Or every few cells would have a warning in their output.
            warnings.simplefilter("ignore")
            super().cull_cache()

    def finish_displayhook(self) -> None:
        self._is_active = False


class _Displays(DisplayPublisher):
    def publish(self, data: dict[str, Any], *args: Any, **options: Any) -> None:
        _publish(data, main=False)

    def clear_output(self, wait: bool = False) -> None:
        """What was sent can't be taken back."""


class _Tables(BaseFormatter):
    format_type = Unicode(tables.TABLE)
    print_method = ObjectName("_repr_space_table_")

    def __call__(self, value: Any) -> dict[str, Any] | None:
        with contextlib.suppress(Exception):  # It still has its text.
            return tables.of_frame(value)
        return None


class _Charts(BaseFormatter):
    format_type = Unicode(libraries.CHART)
    print_method = ObjectName("_repr_space_chart_")
    _return_type = dict


class _Shell(InteractiveShell):
    def _showtraceback(self, kind: type, error: BaseException, lines: list[str]) -> None:
        serving.send_error(kind.__name__, str(error), _COLOURS.sub("", "\n".join(lines)))

    def show_usage_error(self, error: BaseException) -> None:
        serving.send_error("UsageError", str(error), "")

    def enable_matplotlib(self, gui: str | None = None) -> tuple[str, str]:
        """`%matplotlib inline` is how it always is."""
        return "inline", "inline"

    def ask_exit(self) -> None:
        raise SystemExit

    # The piped kind needs a terminal for each command, and mixes its two streams.
    system = InteractiveShell.system_raw


def _small_json(value: Any) -> Any:
    with contextlib.suppress(TypeError, ValueError, RecursionError):
        if len(value) <= 10_000 and len(text := json.dumps(value, allow_nan=False)) <= serving.MAX_TEXT:
            return json.loads(text)
    return None


def main() -> None:
    settings = {"colors": "NoColor" if sys.modules["IPython"].version_info[0] < 9 else "nocolor"}
    config = Config(
        InteractiveShell={**settings, "xmode": "Plain", "cache_size": 3, "separate_out2": ""},
        HistoryManager={"enabled": False},
    )
    # In memory, so that starting changes none of the session's files.
    folder = tempfile.mkdtemp(prefix="ipython-")
    shell = _Shell.instance(
        config=config, ipython_dir=folder, displayhook_class=_LastValue, display_pub_class=_Displays
    )
    formatter = shell.display_formatter
    formatter.formatters[tables.TABLE] = _Tables(parent=formatter)
    formatter.formatters[libraries.CHART] = charts = _Charts(parent=formatter)
    charts.for_type_by_name("matplotlib.figure", "Figure", libraries.as_chart)
    for kind in (dict, list):
        formatter.formatters["application/json"].for_type(kind, _small_json)
    libraries.adapt(shell)
    sys.path.insert(0, "")

    def run(request: dict[str, Any]) -> None:
        libraries.options = {name: request.get(name) for name in ("charts", "show_saved")}
        importlib.invalidate_caches()  # A package may have been installed since the last cell.
        shell.run_cell(request["code"], store_history=True)
        libraries.show_open_figures()

    serving.serve(run)
