"""The verifiers that come with ralph-loop."""

from ralph_loop.plugins import hookimpl
from ralph_loop.verify import Verifier
from ralph_loop.verify.checks import Checks
from ralph_loop.verify.guard.verifier import Guard
from ralph_loop.verify.metric import Metric
from ralph_loop.verify.oracle import Oracle
from ralph_loop.verify.protect import Protect
from ralph_loop.verify.regressions import Regressions


@hookimpl
def ralph_loop_verifiers() -> list[Verifier]:
    return [Protect(), Checks(), Regressions(), Metric(), Guard(), Oracle()]
