"""Letting `--role read write` stand for `--role read --role write`, in every command."""

from itertools import islice

import click


class Group(click.Group):
    """Its commands take several values after one repeatable option, once their own arguments are all given."""

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        name, command, rest = super().resolve_command(ctx, args)
        return name, command, rest if command is None or isinstance(command, click.Group) else _spread(command, rest)


def _spread(command: click.Command, args: list[str]) -> list[str]:
    valued = {name: p for p in command.params if isinstance(p, click.Option) and not p.is_flag for name in p.opts}
    arguments = [parameter for parameter in command.params if isinstance(parameter, click.Argument)]
    if any(argument.nargs != 1 for argument in arguments):
        return args
    spread: list[str] = []
    repeated, words = None, iter(args)
    # With an optional argument left out, a bare word after a repeatable option is taken for that argument.
    wanted = len(arguments)
    for word in words:
        if word == "--":
            return [*spread, word, *words]
        if word.startswith("-") and word != "-":
            repeated = word if word in valued and valued[word].multiple else None
            spread += [word, *islice(words, word in valued)]
        else:
            spread += [repeated, word] if repeated and wanted <= 0 else [word]
            wanted -= 1
    return spread
