"""Turns the signals that ask a program to end into an exception, so that it can clean up."""

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

_NUMBERS = [each for each in signal.Signals if each.name in ("SIGINT", "SIGTERM", "SIGHUP")]

received: list[int] = []  # These are all the signals that this process has caught.


class Signalled(BaseException):
    def __init__(self, number: int) -> None:
        super().__init__("Ctrl-C" if number == signal.SIGINT else signal.Signals(number).name)
        self.number = number


def _raise(signalled: Signalled) -> None:
    raise signalled


@contextmanager
def raised(on_signal: Callable[[Signalled], None] = _raise) -> Iterator[None]:
    """Handles the first signal, and ignores later ones so that they cannot interrupt cleanup."""
    if threading.current_thread() is not threading.main_thread():  # Only that one gets signals.
        yield
        return
    hangup = getattr(signal, "SIGHUP", None)  # Under nohup it stays ignored.
    numbers = [n for n in _NUMBERS if n != hangup or signal.getsignal(n) != signal.SIG_IGN]
    caught = []

    def handle(number: int, _: object) -> None:
        caught.append(number)
        received.append(number)
        if len(caught) == 1:
            on_signal(Signalled(number))

    earlier = {number: signal.signal(number, handle) for number in numbers}
    try:
        yield
    finally:
        if not caught:
            for number, handler in earlier.items():
                signal.signal(number, handler)


@contextmanager
def restored() -> Iterator[None]:
    """Puts the earlier handlers back, for a program that calls us and then goes on."""
    earlier = {number: signal.getsignal(number) for number in _NUMBERS}
    try:
        yield
    finally:
        for number, handler in earlier.items():
            if signal.getsignal(number) != handler:
                signal.signal(number, handler)
