import click

from warpcli.cli.main import cli


def every_command(command=cli, name="warpcli"):
    """Each command and subcommand, by the words that call it."""
    yield name, command
    if isinstance(command, click.Group):
        context = click.Context(command)
        for word in command.list_commands(context):
            yield from every_command(command.get_command(context, word), f"{name} {word}")
