"""Everything that can stop a measurement. Each message is one line that names the cause."""


class SpecwatchError(Exception):
    """The base class: commands print these without a traceback and exit with status 2."""


class InputError(SpecwatchError):
    """A file, URL or setting that cannot be used."""


class ServerError(SpecwatchError):
    """The server did not give a usable answer."""


class ServerGoneError(ServerError):
    """The connection failed or broke, or the engine reported a fault: the server may have died."""


class HungError(ServerError):
    """No whole answer came in time."""


class LaterError(ServerError):
    """The server, or a gateway before it, has no room for the request just now."""


class RejectedError(ServerError):
    """The server is well, but does not take this request."""


class BudgetSpentError(SpecwatchError):
    """The next request would cost more than the probe was granted."""


class BusyError(SpecwatchError):
    """Users need the server, so the probe must wait for another time."""


class AsleepError(SpecwatchError):
    """The engine sleeps, and a request could crash it."""
