"""The example plugin, installed as a package of its own beside an installed ralph-loop."""

from tests.support.agents import AGENTS
from tests.support.in_host import Session
from tests.support.model import DONE, VERIFIED
from tests.support.packages import Environment, copy_of_checkout

claude = AGENTS["claude"]


def test_it_works_headless_and_inside_a_host(sandbox, project, model):
    theirs = Environment(copy_of_checkout(sandbox))
    theirs.pip("install", ".", "./examples/plugin")
    claude.configure(project, model)

    def play(name):
        steps = [claude.write(project / name, "FIXME: paging"), DONE]
        model.play(*steps, claude.shell(f"echo paged > {name}"), DONE, oracle=[VERIFIED])

    def verified():
        assert "Finish these:" in model.worker[2].text
        assert project.loops()[0]["reason"] == "Verified by: loose-ends check, oracle."
        assert {"Read", "Write", "Edit", "Bash"} & set(model.oracle[-1].tools) == {"Read"}

    play("one")
    options = ["--agent=plain-claude", "--ultrawork", "--agent-arg=--allowedTools=Bash"]
    assert project.run(theirs.program, "run", "Add paging", *options).returncode == 0
    verified()

    play("two")
    assert project.run(theirs.program, "install", "claude").returncode == 0
    Session(claude, project).type("/ralph-loop Add paging --oracle plain-claude")
    verified()
    assert [loop["host"] for loop in project.loops()] == ["claude", "headless"]
