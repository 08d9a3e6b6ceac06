"""The errors that the library raises. Each message names the cause and the remedy."""

from typing import Any


class RecsysError(Exception):
    """Something that the user can mend. The command exits with `exit_status`."""

    exit_status = 2


class SettingsError(RecsysError):
    """A setting is unknown, has a wrong value or contradicts another."""


class InputError(RecsysError):
    """A table, run folder or saved model cannot be read as it is."""


class LimitError(RecsysError):
    """The work asked for is past a stated limit of memory or time."""


class SetupError(RecsysError):
    """The machine lacks something that the job needs."""


class RunHeldError(RecsysError):
    """The run is complete, but a check kept it from being published."""

    exit_status = 3

    def __init__(self, message: str, manifest: dict[str, Any] | None = None) -> None:
        super().__init__(message)
        self.manifest = manifest
