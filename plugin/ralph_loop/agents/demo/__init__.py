"""A scripted agent, and the small real project that it works on."""

import os

TASK = "Fix is_leap_year so that the tests pass"

FILES = {
    "leap.py": "def is_leap_year(year):\n    return year % 4 == 0\n",
    "test_leap.py": """\
import unittest

from leap import is_leap_year


class LeapYears(unittest.TestCase):
    def test_every_fourth_year(self):
        self.assertTrue(is_leap_year(2024))

    def test_not_every_century(self):
        self.assertFalse(is_leap_year(1900))

    def test_every_fourth_century(self):
        self.assertTrue(is_leap_year(2000))
""",
}


def write(folder: str, files: dict[str, str]) -> None:
    for name, text in files.items():
        with open(os.path.join(folder, name), "w", encoding="utf-8") as file:
            file.write(text)
