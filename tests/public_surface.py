"""Print every command, flag, config key and Python signature that users may rely on.

    python tests/public_surface.py > tests/public_surface.txt

Lines may be added to that file, or gain an optional argument. Nothing released may leave it.
"""

import dataclasses
import inspect

import click
import msgspec

import gridrank
import gridrank.coco
import gridrank.predictors
from gridrank.cli import _root
from gridrank.config import schema
from gridrank.demo.detector import Detector
from gridrank.tasks.registry import _BUILT_IN, ENTRY_POINT_GROUP, family_class
from gridrank_kernels import subsets


def flags(command=_root, path="gridrank"):
    context = click.Context(command)
    yield path
    for parameter in command.params:
        info = parameter.to_info_dict()
        names = [*parameter.opts, *parameter.secondary_opts]
        words = ["/".join(names) if isinstance(parameter, click.Option) else f"<{names[0]}>"]
        words += ["required"] * parameter.required
        words += ["repeated"] * (parameter.multiple or parameter.nargs == -1)
        words += ["flag"] * info.get("is_flag", False)
        words += ["|".join(info["type"].get("choices", ()))]
        words += [f"default={info['default']}"] * isinstance(info["default"], str)
        words += [parameter.help.partition(".")[0]] if names == ["--emit"] else []
        yield " ".join(filter(None, [path, *words]))
    if isinstance(command, click.Group):
        for name in command.list_commands(context):
            yield from flags(command.get_command(context, name), f"{path} {name}")


def config_keys():
    records = {"": schema.GridConfig(), "suites.*.": schema.SuiteConfig()}
    records |= {"models.*.": schema.ModelConfig(), "select.": schema.SelectConfig()}
    records |= {"race.": schema.RaceConfig()}
    records |= {f"executor({executor.name}).": executor for executor in schema.EXECUTORS}
    records |= {"suites.*.resources.": schema.StageResources(), "RESOURCES.": schema.Resources()}
    for prefix, record in records.items():
        for key, default in vars(record).items():
            nested = dataclasses.is_dataclass(default)
            yield f"config {prefix}{key}" + ("" if nested else f" = {default!r}")
    for task in _BUILT_IN:
        for field in msgspec.structs.fields(family_class(task).Options):
            yield f"config options({task}).{field.name} = {field.default!r}"
    yield f"entry points {ENTRY_POINT_GROUP}"


def signature(function):
    parameters = inspect.signature(function).parameters.values()
    bare = [p.replace(annotation=p.empty) for p in parameters if p.name != "self"]
    return str(inspect.Signature(bare))


def members(path, value):
    if not inspect.isclass(value):
        yield path + (signature(value) if callable(value) else "")
        return
    bases = [base for base in value.__mro__ if base.__module__.startswith("gridrank")]
    if issubclass(value, Exception):
        yield f"{path} is a {value.__base__.__name__}"
    if not issubclass(value, Exception) or "__init__" in vars(value):
        yield path + signature(value)
    names = {name for base in bases for name in [*vars(base), *inspect.get_annotations(base)]}
    for name in sorted(name for name in names if name == "__call__" or name[0] != "_"):
        member = getattr(value, name, None)
        yield f"{path}.{name}" + (
            signature(member) if inspect.isroutine(member) and callable(member) else ""
        )


def python_names():
    for module in (gridrank, gridrank.predictors, gridrank.coco):
        for name in module.__all__:
            yield from members(f"{module.__name__}.{name}", getattr(module, name))
    yield from members("gridrank.demo.detector.Detector", Detector)
    for name, function in inspect.getmembers(subsets, inspect.isfunction):
        if function.__module__ == subsets.__name__ and name[0] != "_":
            yield from members(f"{subsets.__name__}.{name}", function)


def surface():
    return [*flags(), *config_keys(), *python_names()]


if __name__ == "__main__":
    print("\n".join(surface()))
