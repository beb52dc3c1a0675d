"""The source files that the agent changed, with their new lines told apart from comments."""

import re
from functools import cached_property

from ralph_loop.verify.guard import kinds
from ralph_loop.verify.watch import Watch

MAX_FILES, MAX_CHARS = 500, 500_000


class Source:
    def __init__(self, path: str, old: str, text: str, patch: str) -> None:
        self.path, self.old, self.text = path, old, text
        self.added: list[int] = []  # These are the numbers of the new lines, from 0.
        number = 0
        for line in patch.partition("\n@@")[2].join(["@@", ""]).split("\n"):
            if hunk := re.match(r"@@ \S+ \+(\d+)", line):
                number = int(hunk[1]) - 1
            elif line[:1] in ("+", " "):
                self.added += [number] if line[0] == "+" else []
                number += 1
        self.lines = text.split("\n")
        self.added = [number for number in self.added if number < len(self.lines)]

    @cached_property
    def comments(self) -> list[tuple[int, int]]:
        """Lists the spans of comments and docstrings."""
        from pygments.lexers import find_lexer_class_for_filename
        from pygments.token import Comment, String

        lexer = find_lexer_class_for_filename(self.path)
        tokens = lexer().get_tokens_unprocessed(self.text) if lexer else ()
        code = {Comment.Preproc, Comment.PreprocFile, Comment.Hashbang}
        return [
            (start, start + len(text))
            for start, kind, text in tokens
            if kind is String.Doc or (Comment in kind.split() and kind not in code)
        ]

    @cached_property
    def code(self) -> list[str]:
        """Returns the lines with their comments blanked."""
        return masked(self.text, self.comments, r"[^\n]", " ").split("\n")

    def adds(self, pattern: re.Pattern[str]) -> bool:
        return any(pattern.search(self.lines[number]) for number in self.added)


def changed_sources(watched: Watch) -> list[Source]:
    present = (path for path, kind in watched.changed.items() if kind != "deleted")
    paths = list(filter(kinds.is_source, present))[:MAX_FILES]
    old, new = watched.originals(paths), watched.current(paths)
    small = (path for path in paths if len(new[path]) <= MAX_CHARS)
    return [Source(path, old.get(path, ""), new[path], watched.patches[path]) for path in small]


def masked(text: str, spans: list[tuple[int, int]], characters: str, mask: str) -> str:
    pieces, position = [], 0
    for start, end in spans:
        pieces += [text[position:start], re.sub(characters, mask, text[start:end])]
        position = end
    return "".join([*pieces, text[position:]])
