"""Runs `evalhub check`, `pull` and `push` in the test's own process."""

from unittest.mock import patch

from click.testing import CliRunner

from evalhub.site.cli import main

_ENVIRONMENT = {"LANGFUSE_BASE_URL": "http://localhost", "LANGFUSE_PUBLIC_KEY": "a", "LANGFUSE_SECRET_KEY": "b"}


def runner(api, folder):
    """Return a function that runs a command on the folder, through this API, and gives its exit code and output."""

    def run(*arguments):
        with patch("httpx2.Client", return_value=api):
            done = CliRunner().invoke(main, [*arguments, str(folder)], env=_ENVIRONMENT, catch_exceptions=False)
        return done.exit_code, done.output

    return run


def write(folder, files):
    """A file whose content is None is removed."""
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        if content is None:
            (folder / name).unlink()
        else:
            (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())


def contents(folder):
    return {str(path.relative_to(folder)): path.read_bytes() for path in folder.rglob("*") if path.is_file()}
