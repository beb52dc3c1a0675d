import json
import os
import signal
import sys

from ralph_loop.hosts.opencode.dispatcher import Dispatcher
from ralph_loop.hosts.opencode.link import Link

# Ctrl-C is OpenCode's to handle. We leave when it closes our input.
signal.signal(signal.SIGINT, signal.SIG_IGN)

# The link gets its own copies of the pipes, so that no stray print or child process garbles it.
link = Link(os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb"))
os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
os.dup2(2, 1)

Dispatcher(link, **json.loads(sys.argv[1])).serve()
