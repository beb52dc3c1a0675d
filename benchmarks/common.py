import statistics
import time
from itertools import pairwise


def row(what, figure):
    """A line of the one table, in Markdown, so that the manual can take it as it is."""
    print(f"| {what:<62} | {figure} |", flush=True)


def table(*columns):
    """Begins a table of its own, whose rows have `|` between their figures."""
    print(f"\n| {' | '.join(columns)} |\n{'|---' * len(columns)}|")


def make_files(count):
    return {f"src/part_{n % 100}/file_{n}.py": f"value = {n}\n" * 20 for n in range(count)}


def settled(project):
    """A repository that was not made this very second, in which git must reread every file."""
    time.sleep(1.1)
    project.git("status")
    return project


def gaps(requests):
    """Seconds from each reply to the next request."""
    return [later.received - earlier.answered for earlier, later in pairwise(requests)]


def spread(seconds):
    median, p95 = statistics.median(seconds), statistics.quantiles(seconds, n=20)[-1]
    return median, f"median {median * 1000:.1f} ms, p95 {p95 * 1000:.1f} ms (n={len(seconds)})"
