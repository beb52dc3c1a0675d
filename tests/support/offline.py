"""Runs `python ARGUMENTS` with only loopback for a network, where the system allows that."""

import fcntl
import os
import shutil
import socket
import struct
import subprocess
import sys

UNSHARE = ["unshare", "--map-root-user", "--net"]
SET_INTERFACE_FLAGS, UP = 0x8914, 1

arguments = sys.argv[1:]
if arguments[0] == "--inside":
    with socket.socket() as handle:
        fcntl.ioctl(handle, SET_INTERFACE_FLAGS, struct.pack("16sH22x", b"lo", UP))
    del arguments[0]
elif shutil.which("unshare") and not subprocess.call([*UNSHARE, "true"]):
    os.execvp("unshare", [*UNSHARE, sys.executable, "-P", __file__, "--inside", *arguments])
os.execv(sys.executable, [sys.executable, *arguments])
