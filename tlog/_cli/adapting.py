"""What the commands that adapt a store share."""

import click

from tlog._cli.common import Target
from tlog._client import opening
from tlog._client.log import Log

create_option = click.option("--create", is_flag=True, help="Make the log, and enrol the writer, on first use.")


def open_log(target: Target, create: bool) -> Log:
    if create and target.log:
        opening.open(target.log, target.writer, policy=target.policy, secret=False).close()
    return target.open()
