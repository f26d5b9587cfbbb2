"""The three programs' commands, found as the command line finds them."""

import click

from tlog._cli.main import tlog
from tlog_gossip._cli import cli as gossip
from tlog_monitor._cli import cli as monitor

PROGRAMS = {"tlog": tlog, "tlog-monitor": monitor, "tlog-gossip": gossip}


def every_context():
    """One for each program, group and command, in the order of the help."""
    for name, group in PROGRAMS.items():
        yield from _below(group.context_class(group, info_name=name))


def _below(context):
    yield context
    if isinstance(group := context.command, click.Group):
        for name in (name for names in group.sections(context).values() for name in names):
            _, command, _ = group.resolve_command(context, [name])
            yield from _below(command.context_class(command, parent=context, info_name=name))


def parse(words):
    """Read a command line as its program would, and run nothing. Returns the command's context."""
    context = PROGRAMS[words[0]].context_class(PROGRAMS[words[0]], info_name=words[0])
    rest = words[1:]
    while isinstance(context.command, click.Group):
        name, command, rest = context.command.resolve_command(context, rest)
        if not isinstance(command, click.Group):
            return command.make_context(name, rest, parent=context)
        context = command.context_class(command, parent=context, info_name=name)
    return context
