"""refimpl tutorial"""

import typer

tutorial = typer.Typer(no_args_is_help=True, help="Hand out the course, and mark its exercises.")
