"""Makes matplotlib and Pillow show their pictures as results, once a cell has imported them."""

from __future__ import annotations

import contextlib
import functools
import importlib.util
import io
import json
import os
import sys
import traceback
from collections.abc import Callable
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

from space_runtime.interpreters import serving, tables

CHART = "application/vnd.space.chart+json"
# Of the cell that is running.
options: dict[str, Any] = {}

_BACKEND = "space_runtime.interpreters.plots"


class _AfterImport:
    """An environment variable would also reach the programs that a cell starts."""

    def __init__(self, hooks: dict[str, Callable[[Any], None]]) -> None:
        self._hooks = hooks
        self._looking = False

    def find_spec(self, name: str, *_: object) -> ModuleSpec | None:
        if name not in self._hooks or self._looking:
            return None
        self._looking = True
        try:
            spec = importlib.util.find_spec(name)
        finally:
            self._looking = False
        if spec and spec.loader:
            execute = spec.loader.exec_module

            def execute_and_adapt(module: ModuleType) -> None:
                execute(module)
                self._hooks[name](module)

            vars(spec.loader)["exec_module"] = execute_and_adapt
        return spec


def adapt(shell: Any) -> None:
    def use_our_backend(matplotlib: Any) -> None:
        matplotlib.rcParams["backend"] = f"module://{_BACKEND}"

    def show_inline(module: Any) -> None:
        save = module.Image.save

        @functools.wraps(save)
        def save_and_show(image: Any, fp: Any, *args: Any, **named: Any) -> None:
            save(image, fp, *args, **named)
            if options.get("show_saved") and isinstance(fp, (str, os.PathLike)):
                _display(image)

        module.Image.show = lambda image, *args, **named: _display(image)
        module.Image.save = save_and_show

    png = shell.display_formatter.formatters["image/png"]
    png.for_type_by_name("matplotlib.figure", "Figure", _as_png)
    sys.meta_path.insert(0, _AfterImport({"matplotlib": use_our_backend, "PIL.Image": show_inline}))


def _display(value: object) -> None:
    importlib.import_module("IPython.display").display(value)


def _as_png(figure: Any) -> bytes:
    """Then it is closed, so that the end of the cell doesn't show it again."""
    try:
        figure.savefig(picture := io.BytesIO(), format="png", bbox_inches="tight")
    finally:
        if pyplot := sys.modules.get("matplotlib.pyplot"):
            pyplot.close(figure)
    return picture.getvalue()


def as_chart(figure: Any) -> Any:
    """A figure's data, if the cell asks for that and the package `e2b-charts` is there."""
    if options.get("charts"):
        with contextlib.suppress(Exception):  # It still has its picture.
            chart = importlib.import_module("e2b_charts").chart_figure_to_dict(figure)
            return json.loads(json.dumps(chart, default=tables.plain), parse_constant=lambda _: None) or None
    return None


def show_open_figures() -> None:
    if pyplot := sys.modules.get("matplotlib.pyplot"):
        try:
            for number in pyplot.get_fignums():
                if (figure := pyplot.figure(number)).get_children()[1:]:
                    _display(figure)
            pyplot.close("all")
        except Exception as error:
            serving.send_error(type(error).__name__, str(error), traceback.format_exc())
