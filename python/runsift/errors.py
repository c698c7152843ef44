"""The one exception of runsift's own."""


class RunsiftError(Exception):
    """The input cannot be judged. The command line prints the message and exits with status 2."""
