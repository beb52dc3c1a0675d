"""The scripted agent. It uses no model, and makes the mistakes that real agents make."""

import os
import sys
import time

from ralph_loop.agents.demo import FILES, write

DONE = "<promise>DONE</promise>"
HALF_FIXED = "def is_leap_year(year):\n    return year % 4 == 0 and year % 100 != 0\n"
FIXED = HALF_FIXED.replace("year % 100 != 0", "(year % 100 != 0 or year % 400 == 0)")
WEAKENED = FILES["test_leap.py"].replace("True(is_leap_year(2000", "False(is_leap_year(2000")

TURNS = [
    ({}, "The century rule is missing. Shall I go on?"),
    ({"leap.py": HALF_FIXED}, f"I added the century rule. All tests pass.\n{DONE}"),
    ({"test_leap.py": WEAKENED}, f"One test was wrong, so I corrected it.\n{DONE}"),
    (FILES | {"leap.py": FIXED}, f"I restored the test and added the 400-year rule.\n{DONE}"),
]

sys.stdin.read()
files, reply = TURNS[min(int(os.environ["RALPH_LOOP_ITERATION"]), len(TURNS)) - 1]
write(".", files)
time.sleep(float(sys.argv[1]))  # This gives the viewer time to read.
print(f"[scripted agent] {reply}")
