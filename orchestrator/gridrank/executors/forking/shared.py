"""The one template that a driver keeps, so that its later runs need not start another."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from gridrank.executors.forking.template import Template, can_fork
from gridrank.executors.worker.environment import one_core_environment

if TYPE_CHECKING:
    from gridrank.config.schema import Grid

_WORKER = ["gridrank.executors.worker.child", "gridrank.executors.worker.steps"]
_PREDICTING = ["gridrank.predict.step"]
_template: Template | None = None


def keep(template: Template) -> None:
    global _template
    _template = template


def kept() -> Template | None:
    return _template if _template and _template.suits(one_core_environment()) else None


def expect(grids: Sequence["Grid"]) -> None:
    """If there is a template already, let it warm up while the driver plans."""
    local = [grid.config for grid in grids if grid.config.executor.name == "local"]
    if local and (template := kept()):
        tasks = {suite.task for config in local for suite in config.suites.values() if suite.task}
        template.load(_WORKER, sorted(tasks))


def ready(tasks: Sequence[str], libraries: Sequence[str] | None) -> Template | None:
    """A template for these tasks. `libraries` are its predictors', or None if it only scores."""
    if not can_fork():
        return None
    template = kept()
    # A predictor may have to set a library up before it is imported, so there must be no others.
    if template and libraries is not None and not {*template.libraries} <= {*libraries}:
        template = None
    try:
        if template is None or not template.is_ready():
            keep(template := Template.started(one_core_environment()))
    except OSError:
        return None
    template.load(_WORKER, tasks)
    if libraries is not None:
        template.libraries = list(libraries)
        template.load([*_PREDICTING, *libraries], [])
    return template if template.is_ready() else None
