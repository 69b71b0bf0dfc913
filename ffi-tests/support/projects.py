"""Julia projects, and the command that switches them."""

from support.harness import run
from support.library import COMMAND

JLL = "0192cb87-2b54-54ad-80e0-3be72ad8a3c0"
PROJECT = '# Mine\n[deps]\nReactant = "3c362404-f566-11ee-1572-e11a4b42c853"\n'


def switch(action, folder, *arguments, **options):
    return run(COMMAND, "julia", action, "--project", folder, *arguments, **options)


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}
