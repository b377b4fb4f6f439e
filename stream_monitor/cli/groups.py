"""Options that several commands share, declared once."""

from collections.abc import Callable
from functools import cached_property
from typing import Any, Generic, TypeVar, cast

import typer
from typer.core import TyperCommand

Value = TypeVar("Value")


class OptionGroup(Generic[Value]):
    """A function whose parameters are options. A command that has the group calls it with its context."""

    def __init__(self, build: Callable[..., Value]) -> None:
        self._build, self.key = build, f"options of {build.__name__}"

    def __call__(self, context: typer.Context) -> Value:
        return cast(Value, context.invoke(self.command.callback, **context.meta[self.key]))

    @cached_property
    def command(self) -> Any:
        app = typer.Typer(add_completion=False)
        app.command()(self._build)
        return typer.main.get_command(app)


def having(*groups: OptionGroup[Any]) -> type[TyperCommand]:
    """A kind of command that takes the groups' options after its own."""

    class Command(TyperCommand):
        def __init__(self, *arguments: Any, **more: Any) -> None:
            super().__init__(*arguments, **more)
            self.params += [option for group in groups for option in group.command.params]

        def invoke(self, ctx: Any) -> Any:
            for group in groups:
                ctx.meta[group.key] = {option.name: ctx.params.pop(option.name) for option in group.command.params}
            return super().invoke(ctx)

    return Command
