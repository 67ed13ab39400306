"""`rfsense.plot`: a figure of any result."""

from collections.abc import Mapping
from importlib import import_module
from importlib.util import find_spec

from matplotlib.figure import Figure

from rfsense.core.errors import InputError
from rfsense.core.result import Result
from rfsense.core.tables import readable
from rfsense.report.page import Facts, Picture, Section, literal, new_figure

#: A job's results are drawn by the module of the job's name, except for these packages.
_MODULES = {"scanning": "scan", "sensing": "sense", "surveying": "survey"}


def plot(result: Result, index: int = 0) -> Figure:
    """Draw a result as its report does.

    Args:
        result: What any job returns.
        index: Which of the report's figures to return, counted from 0; the first by default.

    Returns:
        A Matplotlib figure that needs no display. It shows in a notebook, and `savefig` writes it. For a
        result that has nothing to draw, such as that of `rfsense.info`, the figure lists its values.

    Example:
        >>> import rfsense
        >>> figure = rfsense.plot(rfsense.stats.threshold("kelly", 1e-4, n=8, k=32))
        >>> figure.axes[0].get_ylabel()
        'False-alarm probability'
    """
    if not isinstance(result, Result):
        raise InputError(f"`result` must be what a job returns, not a {type(result).__name__}")
    figures = [block.figure for block in section_of(result).blocks if isinstance(block, Picture)]
    figures = figures or [_list_of_facts(result)]
    if not -len(figures) <= index < len(figures):
        raise InputError(f"this result has {len(figures)} figure(s); give an `index` below that")
    return figures[index]


def section_of(result: Result) -> Section:
    """The part of a page that shows `result`, from the `section` function of its job's module here."""
    if isinstance(figures := getattr(result, "figures", None), Mapping):  # a study has drawn its own
        return Section(result.headline(), [Picture(*named) for named in figures.items()])
    own = next(cls for cls in type(result).__mro__ if cls.__module__.startswith("rfsense."))
    _, job, part, *_ = own.__module__.split(".")
    module = f"{__package__}.{_MODULES.get(part, part) if job == 'spectrum' else job}"
    if find_spec(module) is None:
        return Section(result.headline(), [Facts(result.facts())], warnings=result.warnings)
    section: Section = import_module(module).section(result)
    return section


def _list_of_facts(result: Result) -> Figure:
    rows = [(literal(label), literal(readable(value))) for label, value in result.facts().items()]
    figure = new_figure(8, 0.8 + 0.3 * len(rows))
    axes = figure.subplots()
    axes.set_axis_off()
    axes.set_title(literal(result.headline()))
    axes.table(rows or [("", "")], cellLoc="left", bbox=(0, 0, 1, 1))  # type: ignore[arg-type]
    return figure
