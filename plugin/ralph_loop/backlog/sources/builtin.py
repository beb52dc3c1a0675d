"""The task file formats that come with ralph-loop."""

from ralph_loop.backlog.sources import TaskSource
from ralph_loop.backlog.sources.checklist import Checklist
from ralph_loop.backlog.sources.json_lines import JsonLines
from ralph_loop.backlog.sources.prd import Prd
from ralph_loop.backlog.sources.yaml_list import YamlList
from ralph_loop.plugins import hookimpl


@hookimpl
def ralph_loop_task_sources() -> list[TaskSource]:
    return [Checklist(), YamlList(), Prd(), JsonLines()]
