"""The options that several commands share."""

import dataclasses
import functools
import inspect
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

import typer
from typer.core import TyperCommand

from bness.cli.signals import interruptible
from bness.cli.terminal import progress_display
from bness.io.options import ReadOptions
from bness.support.cores import OnAllowedCores, allowed_cores
from bness.support.options import Option, flags_of, types_in
from bness.support.runner import Progress, Runner

Overwrite = Annotated[
    bool,
    typer.Option(
        "--overwrite",
        help="Replace a file even if it is edited, or not an earlier output of this run.",
    ),
]


Inputs = Annotated[
    list[str],
    typer.Argument(metavar="INPUT...", help="Files, URLs, globs, folders, or .txt lists of them."),
]
OutputFolder = Annotated[
    Path, typer.Option("--output", "-o", metavar="DIR", help="The folder to write into.")
]
MODEL_HELP = "A shipped model's name (see `bness models`) or a model file."


class StrictCommand(TyperCommand):
    """Refuses a second value for an option that takes one, where Typer would keep the last."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        _, _, given = self.make_parser(ctx).parse_args(list(args))
        for option, times in Counter(given).items():
            if times > 1 and not option.multiple and not getattr(option, "is_flag", False):
                ctx.fail(f"{option.opts[0]} takes one value, but is given {times} times.")
        return super().parse_args(ctx, args)

    def format_options(self, ctx: Any, formatter: Any) -> None:
        """In the groups that the options name as their panels, which need no Rich."""
        groups: dict[str, list[tuple[str, str]]] = {}
        for parameter in self.get_params(ctx):
            usual = "Arguments" if parameter.param_type_name == "argument" else "Options"
            if record := parameter.get_help_record(ctx):
                title = getattr(parameter, "rich_help_panel", None) or usual
                groups.setdefault(title, []).append(record)
        for title, records in groups.items():
            with formatter.section(title):
                formatter.write_dl(records)


_RECORDS = {"options": ReadOptions, "runner": Runner}
_PANELS = {"options": "Reading", "runner": "Running"}


def _parameter(option: dataclasses.Field[Any], panel: str) -> inspect.Parameter:
    """On the command line, whatever is no number and no switch is text."""
    kind = next((kind for kind in types_in(option.type) if kind in (bool, int, float)), str)
    flag = typer.Option(
        Option(option.name).as_flag(),
        metavar=option.metadata["metavar"],
        help=option.metadata["help"],
        rich_help_panel=panel,
    )
    default = None if option.name == "workers" else option.default
    annotation: Any = kind | None if default is None else kind
    return inspect.Parameter(
        option.name,
        inspect.Parameter.KEYWORD_ONLY,
        default=default,
        annotation=Annotated[annotation, flag],
    )


def _runner(workers: int | None, scheduler: str | None, progress: Progress) -> Runner:
    if workers is None and not scheduler:
        return OnAllowedCores(allowed_cores(), progress=progress)
    return Runner(1 if workers is None else workers, scheduler, progress)


def shared_options(command: Callable[..., None]) -> Callable[..., None]:
    """Turn a command's parameters ``options`` and ``runner`` into the flags that fill them."""
    declared = inspect.signature(command).parameters
    groups = {name: flags_of(record) for name, record in _RECORDS.items() if name in declared}

    @functools.wraps(command)
    def run(**given: Any) -> None:
        values = {
            name: {flag.name: given.pop(flag.name) for flag in flags}
            for name, flags in groups.items()
        }
        if "options" in values:
            given["options"] = ReadOptions(**values["options"])
        with progress_display() as progress:
            if "runner" in values:
                given["runner"] = _runner(**values["runner"], progress=interruptible(progress))
            command(**given)

    parameters = [parameter for name, parameter in declared.items() if name not in groups]
    parameters += [_parameter(flag, _PANELS[name]) for name in groups for flag in groups[name]]
    run.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    run.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return run
