"""Tells a keyword that starts a loop from one that is being talked about."""

import re
from collections.abc import Collection
from itertools import islice

from ralph_loop.core.text import MASK, mask_fences

_CONTEXT, _WORD_CHARS = 300, 60
# These scripts put no space around a Latin word, so their letters end one as a space does.
_UNSPACED = r"\u0e00-\u0e7f\u1100-\u11ff\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af"
_STOPS = "，、：；。！…—،؛"
_OPENING, _CLOSING = r"(?:[(\[{（［【「『《〈]|\*\*)", r"(?:[)\]}）］】」』》〉]|\*\*)"
_PARTICLE = r"(?:(?:으?로|를|을)(?=\s|\Z)|で|を使って)?"
_WORD = rf"((?:(?![{_UNSPACED}])[\w-])+|[\w-]+)"
_FIRST_WORD = re.compile(
    rf"(?:{_OPENING}|[请請]?使?用\s?)?{_WORD}(?:({_CLOSING}[:：]?| ?(?::(?![/:])(?:\*\*)?"
    rf"|[,.;!](?=\s)|[{_STOPS}]+| [-–—](?=\s)))\s*"
    rf"|{_PARTICLE}(?:[，、]?\s+|[，、]?(?=[{_UNSPACED}])))"
)
_LAST_WORD = re.compile(
    rf"(?:(?<=[\s{_STOPS}{_UNSPACED}])|(?<=[{_UNSPACED}][,.:;!])|(?<![A-Za-z0-9_]){_OPENING})"
    rf"{_WORD}{_PARTICLE}{_CLOSING}?[.!。！…]*\Z"
)
# Editors put these around what the user typed.
_TAG = (
    r"ide[_-]\w+|editor\w*|system[_-]reminder|current_datetime|attachments?|(?:\w+_)?context"
    r"|browser_instruction"
)
_EDITORS_BEFORE = re.compile(
    rf"(?:\s*<({_TAG})\b[^>]*>.*?</\1>)+\s*|# .*?\n## My request(?: for \w+)?:\s*", re.DOTALL
)
_EDITORS_AFTER = re.compile(rf"</({_TAG})>\Z")
_MOST_BLOCKS = 20
_ATTACHMENT = r"(?:@\S+(?=\s|\Z)|\[(?:Image|Pasted)[^\]\n]{0,80}\])"
_ATTACHED = re.compile(rf"(?:{_ATTACHMENT}\s*)+")
_ATTACHED_LAST = re.compile(rf"(?:\s{_ATTACHMENT})+\Z")
_SENTENCE_END = re.compile(r"[.!?](?=\s|\Z)|[？؟。\n]")

_TALK_AFTER = re.compile(
    r"(?:=+|(?:is|was|are|has|had|does|did|should|could|would|can|wo)(?:n['’]?t)?|can['’]?t|cannot"
    r"|will|must|might|may|seems?|looks|sounds|feels|means|keeps|kept|works|worked|needs|uses|runs"
    r"|ran|starts|started|stops|stopped|fails|failed|crashes|crashed|hangs|hung|broke|never|always"
    r"|still|not|and|or|vs|versus|mode|keyword|command|option|feature|itself|just(?= \w+ed\b)|got"
    r"|went|took|made|ate|sucks|what|why|how|(?!embed|shred)[a-z]{2,}[a-df-z]ed)(?![\w-])",
    re.IGNORECASE,
)
_TALK_BEFORE = re.compile(
    r"(?<![\w-])(?:without|explain|describe|define|document|about|of|for|to|from|on|in|than|like"
    r"|is|was|are|means?|the|a|an|no|not|never|and|or|vs|word|keyword|term|called|named|mentions?"
    r"|says?|said|types?|typed|use|used|uses|try|tried|avoid|skip|stop|cancel|disable|enable|off"
    r"|run|start|trigger|remove|delete|rename|install|uninstall|support|supports|love|hate|understand"
    r"|(?:problems?|issues?|trouble|wrong|help|familiar|happy|not|stop|avoid|about|when|am|['’]m)"
    r" (?:with|using)|I \w+ed|git checkout|grep|thanks|(?:describe|explain) this"
    r"|(?:without|no need to|(?:do )?not|don['’]t)(?: (?:using|any|do|invoke|need|want|with))?)\Z"
    r"|(?:是|[不别別]要?使?用)\Z|^¿",
    re.IGNORECASE,
)
# A particle that makes the keyword a topic, as against a means.
_TOPIC = re.compile(r"[是的はがの]|とは|って|(?:이?란|[은는이가의])(?!\w)")
_CONTROL_WORD = re.compile(
    r"(?:stop|cancel|pause|kill|exit|quit|status|help|on|off|grep)\W*", re.IGNORECASE
)
_QUESTION = re.compile(
    r"(?:what|why|how|which|who|where|when (?:do|does|should)|is|are|does|do (?:i|you|we)|did"
    r"|(?:can|should) (?:i|we))\b",
    re.IGNORECASE,
)
_BY_MEANS_OF = re.compile(r"\s(?:with|using|via)\Z", re.IGNORECASE)


def find_task(prompt: str, keywords: Collection[str], flags: Collection[str] = ()) -> str | None:
    """Returns the rest of `prompt`, if its first or last word asks for an ultrawork loop.

    Options that begin with one of the `flags` may follow a last word.
    """
    if (prompt := as_typed(prompt)).startswith(("<", "/")):  # It is a host's message, or a command.
        return None
    words = {keyword.casefold() for keyword in keywords}
    attached = found[0] if (found := _ATTACHED.match(prompt)) else ""
    if task := _after_first_word(prompt[len(attached) :], words):
        task = attached + task
    options = (m.start() for m in re.finditer(r"\s(--[\w-]+)", prompt) if m[1] in flags)
    last = _ATTACHED_LAST.search(prompt, max(0, len(prompt) - _CONTEXT))
    for end in (last.start() if last else len(prompt), *islice(options, 1)):
        if not task and (task := _before_last_word(prompt[:end].rstrip(), words)):
            task += prompt[end:]
    says_something = task and any(map(str.isalnum, task)) and task.casefold() not in words
    return task if task and says_something and not _CONTROL_WORD.fullmatch(task) else None


def as_typed(prompt: str) -> str:
    """Drops what an editor has added."""
    prefix = _EDITORS_BEFORE.match(prompt := prompt.lstrip("\ufeff").strip())
    prompt = prompt[prefix.end() :] if prefix else prompt
    for _ in range(_MOST_BLOCKS):
        block = _EDITORS_AFTER.search(prompt[-_WORD_CHARS:])
        if not block or (start := prompt.rfind(f"\n<{block[1]}")) < 0:
            break
        prompt = prompt[:start].rstrip()
    return prompt


def _after_first_word(prompt: str, words: set[str]) -> str | None:
    first = _FIRST_WORD.match(prompt)
    if not first or first[1].casefold() not in words:
        return None
    task = prompt[first.end() :]
    set_apart = first[2] or "\n" in first[0]
    end = _SENTENCE_END.search(task)
    talk = _TOPIC.match(prompt, first.end(1)) or (not set_apart and _TALK_AFTER.match(task))
    if talk or (end and end[0] in "?？؟"):
        return None
    return task


def _before_last_word(prompt: str, words: set[str]) -> str | None:
    starts = range(max(1, len(prompt) - _WORD_CHARS), len(prompt))
    candidates = filter(None, (_LAST_WORD.match(prompt, start) for start in starts))
    last = next((each for each in candidates if each[1].casefold() in words), None)
    if not last or mask_fences(prompt).endswith(MASK):
        return None
    before = prompt[: last.start()]
    line = before.rpartition("\n")[2]
    if line.startswith((">", "    ", "\t")) or line.count("`") % 2:
        return None
    sentence = _SENTENCE_END.split(line[-_CONTEXT:])[-1].strip()
    if _QUESTION.match(sentence) or _TALK_BEFORE.search(sentence) or sentence.endswith("="):
        return None
    return _BY_MEANS_OF.sub("", before.rstrip()).rstrip(" ,，、：；—،")
