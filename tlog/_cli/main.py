"""The list of commands. Each one's module is loaded only when it is used."""

from importlib import import_module
from typing import NoReturn

import click

from tlog._service.arguments import Group
from tlog._service.command import run_command

# Each heading of the help, and under it, the commands of each module.
_SECTIONS = {
    "Start": {"demo": "demo", "operating": "init serve", "up": "up"},
    "Write": {"writing": "put delete import"},
    "Read": {"reading": "get ls history diff conflicts"},
    "Prove and check": {"proving": "prove verify head compare judge", "doctor": "doctor"},
    "Trace and undo": {"provenance": "blame trace contradict retract reinstate revert export"},
    "Forget": {
        "forgetting": "hide restore erase graveyard recall",
        "retention": "rule hold sweep close",
        "departures": "departures",
    },
    "Adapt": {"folders": "record checkout", "mcp": "mcp"},
    "Check and recover": {"upkeep": "fsck backup recover salvage"},
    "Move": {"migrate": "migrate"},
    "Publish": {"publishing": "publish"},
    "Keys and grants": {"writers": "keygen secret grant revoke writers token", "operating": "rotate rekey"},
}
_MODULES = {name: module for part in _SECTIONS.values() for module, names in part.items() for name in names.split()}


class _Commands(Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_MODULES)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _MODULES:
            return None
        found = vars(import_module(f"tlog._cli.{_MODULES[cmd_name]}")).values()
        return next(one for one in found if isinstance(one, click.Command) and one.name == cmd_name)

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        for heading, part in _SECTIONS.items():
            commands = filter(None, (self.get_command(ctx, name) for names in part.values() for name in names.split()))
            with formatter.section(heading):
                formatter.write_dl([(f"{one.name:<10}", one.get_short_help_str(100)) for one in commands])


@click.group(
    "tlog",
    cls=_Commands,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 120},
    epilog="Exit codes: 0 done and verified; 1 the answer is no; 2 bad usage or input; 3 verification failed; "
    "4 unavailable, and safe to retry; 5 not permitted.",
)
@click.version_option(package_name="memory-tlog", prog_name="tlog")
def tlog() -> None:
    """An append-only transparency log for the writes that AI agents make to their memory."""


def main() -> NoReturn:
    run_command(tlog)
