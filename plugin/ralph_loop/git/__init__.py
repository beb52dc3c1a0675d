"""Everything that runs git: checkpoints, diffs, private copies, commits and worktrees."""
