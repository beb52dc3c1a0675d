"""GitHub, through the `gh` program: issues as tasks, and pull requests as the way to land."""
