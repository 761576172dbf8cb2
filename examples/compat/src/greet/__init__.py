"""A command that greets."""

import click


@click.group()
def cli():
    """Greets people."""


@cli.command()
@click.argument("name")
def hello(name):
    click.echo(f"Hello, {name}!")
