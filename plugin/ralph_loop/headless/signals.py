"""Turns the signals that ask a program to end into an exception, so that it ends in order."""

import signal
from collections.abc import Iterator
from contextlib import contextmanager


class Signalled(BaseException):
    def __init__(self, number: int) -> None:
        super().__init__("Ctrl-C" if number == signal.SIGINT else signal.Signals(number).name)
        self.number = number


@contextmanager
def raised() -> Iterator[None]:
    """Only the first signal is raised. Later ones are ignored, so as not to cut the clean-up."""
    numbers = [signal.SIGINT, signal.SIGTERM]
    if hasattr(signal, "SIGHUP") and signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # nohup
        numbers.append(signal.SIGHUP)
    caught = []

    def handle(number: int, _: object) -> None:
        caught.append(number)
        if len(caught) == 1:
            raise Signalled(number)

    earlier = {number: signal.signal(number, handle) for number in numbers}
    try:
        yield
    finally:
        for number, handler in () if caught else earlier.items():
            signal.signal(number, handler)
