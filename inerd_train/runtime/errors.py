"""The one exception for faults that the user can mend."""


class InerdError(Exception):
    """Commands print the message without a traceback, so it names the cause and what to do."""
