"""A backend for matplotlib, whose `show` gives results."""

from matplotlib.backend_bases import FigureManagerBase
from matplotlib.backends.backend_agg import FigureCanvasAgg

from space_runtime.interpreters.libraries import show_open_figures


class FigureManager(FigureManagerBase):
    def show(self) -> None:
        """The end of the cell shows it."""


class FigureCanvas(FigureCanvasAgg):
    manager_class = FigureManager


def show(*args: object, **options: object) -> None:
    show_open_figures()
