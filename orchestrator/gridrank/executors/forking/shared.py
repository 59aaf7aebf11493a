"""The one template that a driver keeps, so that its later runs need not start another."""

from collections.abc import Sequence

from gridrank.executors.forking.template import Template, can_fork
from gridrank.executors.worker.environment import one_core_environment

_WORKER = ["gridrank.executors.worker.child", "gridrank.executors.worker.steps"]
_PREDICTING = ["gridrank.predict.step"]
_template: Template | None = None


def keep(template: Template, tasks: Sequence[str]) -> None:
    """It starts to warm up for these tasks."""
    global _template
    _template = template
    template.load(_WORKER, tasks)


def _kept() -> Template | None:
    return _template if _template and _template.suits(one_core_environment()) else None


def ready(tasks: Sequence[str], libraries: Sequence[str] | None) -> Template | None:
    """A template for these tasks. `libraries` are its predictors', or None if it only scores."""
    if not can_fork():
        return None
    template = _kept()
    # A predictor may have to set a library up before it is imported, so there must be no others.
    if template and libraries is not None and not {*template.libraries} <= {*libraries}:
        template = None
    try:
        if template is None or not template.is_ready():
            template = Template.started(one_core_environment())
    except OSError:
        return None
    keep(template, tasks)
    if libraries is not None:
        template.libraries = list(libraries)
        template.load([*_PREDICTING, *libraries], [])
    return template if template.is_ready() else None
