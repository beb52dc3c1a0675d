"""The loop inside OpenCode: the Python child that `hooks/opencode.js` starts and talks to."""
