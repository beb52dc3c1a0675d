"""Plays events through the transition function."""

from ralph_loop.core import events
from ralph_loop.core.loop import Loop, Progress
from ralph_loop.core.machine import step
from ralph_loop.core.settings import Settings
from ralph_loop.core.state import ORACLE, Finding, Note, Now, Owner, Phase

OWNER = Owner("host", "conversation", 1, 0.0, {})


def new_loop(verifiers=(), **settings):
    verifiers = (*verifiers, ORACLE) if settings.get("ultrawork") else verifiers
    fixed = ("id", "/project", "Build it", Settings(**settings), verifiers, OWNER)
    return Loop(*fixed, Phase.BETWEEN_TURNS, iteration=0, ticket=0, progress=Progress("start"))


class Play:
    def __init__(self, verifiers=(), **settings):
        self.loop = new_loop(verifiers, **settings)
        self.count = 0
        self.now = Now(1000.0, 0.0)
        self.feed(events.Started())

    def feed(self, event):
        self.count += 1
        self.loop, self.effects = step(self.loop, event, self.now)
        return self.loop

    def report(self, kind, *fields, **named):
        return self.feed(kind(self.loop.ticket, *fields, **named))

    def turn(self, reply="Working.", tree=None, **more):
        tree = tree or f"tree {self.count}"
        return self.report(events.TurnEnded, f"turn {self.count}", reply, tree, **more)

    def judge(self, verdict, detail="", tree=None, **more):
        finding = Finding(self.loop.next_verifier, verdict, detail)
        return self.report(events.Judged, finding, tree or self.loop.progress.current, **more)

    def speak(self, text):
        return self.feed(events.UserSpoke(Note(f"note {self.count}", text), {}))

    def resume(self, **settings):
        loop = self.loop
        settings = loop.settings._replace(**settings)
        return self.report(
            events.Resumed, OWNER, settings, loop.verifiers, loop.progress.current, ""
        )
