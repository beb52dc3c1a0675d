"""Amp, from its documentation. Its events have the same format as Claude Code's."""

import json

from ralph_loop.agents import Invocation, Job, Reader, apart, claude_output


class Amp:
    name = program = "amp"
    reports_cost = False

    def invoke(self, job: Job) -> Invocation:
        command = [self.program]
        if job.conversation:
            command += ["threads", "continue", job.conversation]
        command += ["-x", "--stream-json", *job.option("--mode", job.model)]
        if job.continues:  # An archived thread cannot be continued.
            command.append("--no-archive-after-execute")
        if job.read_only or job.yolo:
            read_only = {"amp.tools.enable": ["Read", "Grep", "glob"]}
            settings = read_only if job.read_only else {"amp.dangerouslyAllowAll": True}
            command += ["--settings-file", job.write("amp.json", json.dumps(settings))]
        return apart(job, [*command, *job.arguments])

    def reader(self, job: Job) -> Reader:
        return claude_output.Reader(job)
