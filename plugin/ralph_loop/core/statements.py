"""Tells a promise tag that is a statement of its own from one that is only mentioned.

When in doubt it is a mention: that costs one turn, where the other mistake is a false "done".
"""

import re
from collections.abc import Iterable, Iterator

from ralph_loop.core.text import MASK, mask_fences

# Only this much text beside a tag is looked at, which keeps reading linear.
_CONTEXT = 600
_ECHO_CHARS = 60
_LABEL_BYTES = 16

_QUOTING = re.compile(
    r"^ {0,3}(?:<|&lt;)(task|pre|code|blockquote|think|thinking)(?:>|&gt;).*?(?:/\1(?:>|&gt;)|\Z)"
    r"|^ {0,3}<!--.*?(?:-->|\Z)",
    re.IGNORECASE | re.DOTALL | re.MULTILINE,
)
_QUOTED_LINE = re.compile(r" {0,3}(?:>|&gt;)| {4}| {0,3}\t")
_UNTICKED = re.compile(r"\s*(?:[-*+]|\d+[.)]) \[ \]")
_REASON = re.compile(r":|\s[-–]\s|—")
_DECORATION = "*_ \t\u00a0\u200b\ufeff\ufe0f"
_EMOJI = "✅✔✓🎉"
_SENTENCE_END = re.compile(rf"(?:[.!?。！？।؟۔．][\"”'’)\]]*|[{_EMOJI}])\Z")
_NO_SENTENCE = re.compile(r"(?:\b(?:e\.g|i\.e|viz|vs|cf)\.|\.\.|^\s*\d+\.)\Z", re.IGNORECASE)
_VERBS = (
    r"(?:say|write|print|output|emit|send|type|use|claim|state|give|answer|declare|report|return"
    r"|reply|respond|end|finish)"
)
_SPEECH = re.compile(rf"\b(?:{_VERBS}|with|not|never)\Z", re.IGNORECASE)
_POINTS_AHEAD = re.compile(rf"\b{_VERBS} (?:with )?(?:the following|this)\.?\Z", re.IGNORECASE)
_OF_SAYING = re.compile(
    rf"\b(?:{_VERBS}s?|said|wrote|asks?|asked|told|reads?|instructions?|example|format)\b", re.I
)
_HYPOTHETICAL = re.compile(
    r"\b(?:not|cannot|never|until|unless|once|when|if|will|would|should|must|later|asks?|asked|told"
    r"|says?|said|reads?|wrote|instructions?|example|format|contents|marker|printing|outputting"
    rf"|omitting|withholding|(?:after|before)(?=.*\b{_VERBS}\b))\b|n['’]t\b|['’]ll\b",
    re.IGNORECASE,
)
# Some models put no line break before a final tag.
_CLOSED = re.compile(r"""(?:[^\s:：*_`][*_`]{1,3}|[)\]}）】」』”»|;]|</\w+>|\S")\Z""")
_PLAIN_ITEM = re.compile(r"\s*(?:[-*+•]|\d+[.)])\s+(?!\[.\])\S.*[\w%]\Z")
# No list can hold every language. These cover the usual ones, and the shape of a reply the rest.
_FOREIGN_SAYING = re.compile(
    r"(?:输出|輸出|打印|回复|回覆|返回|发送|标记|标签|写上|出力|表示|タグ|출력|태그)(?!格式|形式)"
    r"|\b(?:escrib|imprim|respond|escrev|[ée]cri[rs]|r[ée]pond|affich|ausgeb|schreib|antwort|scriv"
    r"|stamp|emit|schrijf|skriv|[nw][ay]pisz|yaz|menulis|выве[дс]|вывож|напи[шс]|отве[чт]|etiqueta"
    r"|balise|тег)",
    re.IGNORECASE,
)
_NOT_YET = re.compile(
    r"^\W*(?:once|until|do not|don['’]t)\b|\b(?:yet|todo|remaining|next step|withh[eo]ld\w*"
    r"|too early|still fail\w*|will be|(?:i|we)(?: will|['’]ll| \w+n['’]t|(?: \w+)? ?(?:not|never))"
    r"|todavía|aún|cuando|ainda|quando|non ancora|pas encore|quand|lorsque|une fois|sobald|wenn"
    r"|noch (?:nicht|kein)\w*|nog niet|zodra|jeszcze|kiedy|gdy|henüz|belum|setelah|chưa|sẽ|пока"
    r"|когда|ещ[её] не|коли|рано|zatím|n\w{1,2} (?:posso|puedo|peux)|\w{2,9}[aei]r(?:é|ai|ò|ei))\b"
    r"|还[不没]|還[不沒]|尚未|[后後](?:再|才|我)|我[会會将將]|まだ|たら|아직|겠|예정|c[ae]ğ[ıi]m",
    re.IGNORECASE,
)
_NEEDS_AN_OBJECT = re.compile(
    r"(?:\b(?:the|a|an|my|is|be|for|of|to|by|via|as|then|and|or|no|tag|marker|signal|con|com|avec"
    r"|par|mit|el|la|le|с)|[はがをとのに是为為用以说的给은는을를]|(?:不[能应應该該要]|[无無]法)\w{1,2})\Z",
    re.IGNORECASE,
)
_ENGLISH = re.compile(
    r"\b(?:the|all|everything|is|are|it|here|done|complete|finished|pass\w{0,2}|verdict|status"
    r"|result|answer|summary|conclusion|decision|final|\w{3,9}ing)\b",
    re.IGNORECASE,
)
_LABEL = re.compile(r"[\W_]*(?:(?:my |final )?(?:verdict|status|result|answer))[*_ ]*:[*_ ]*", re.I)
_PREDICATE = re.compile(
    r"(?:is|was|would|will|means?|does|should|(?:can|could)(?= be| only)|applies|and|or|if|tag"
    r"|only(?= if| when| applies| means))(?:n['’]t)?\b"
)
_TAKEN_BACK = re.compile(
    r"\s*(?:yet|would|is not|isn['’]t|until|unless|once|when|if|because"
    r"|(?i:is what|wait, no|not yet)|sería|seria|serait|wäre|sarebbe)\b|\s*[はをがと是]"
)


def find(
    reply: str, tags: re.Pattern[str], yes: str, no: str, sent: Iterable[str]
) -> tuple[bool, bool, bool, str]:
    """Returns the fields of a `promise.Reading`."""
    reply = re.sub(r"(?m)^( {0,3}(?:```|~~~))(?=<promise>[^\n]*\Z)", r"\1\n", reply)
    prose = _QUOTING.sub(lambda block: MASK * len(block[0]), mask_fences(reply))
    echoes = {context for text in sent for context in _contexts(text, tags)}
    yes, no = _normalize(yes), _normalize(no)
    said_yes = said_no = False
    rest, position = [], 0
    for tag in tags.finditer(prose):
        word = _normalize(tag[1])
        before, after = _beside(prose, tag)
        refusing = _REASON.split(word, 1)[0].strip() == no
        if not _opens_statement(before, after, refusing) or _is_echo(*_beside(reply, tag), echoes):
            continue
        if word == yes and _closes_statement(after):
            said_yes, reason = True, ""
        elif refusing and not _PREDICATE.match(after.lstrip(" *_")):
            said_no, reason = True, "".join(_REASON.split(tag[1], 1)[1:])
        else:
            continue
        rest += [reply[position : tag.start()], reason]
        position = tag.end()
    mentioned = any(_normalize(tag[1]) == yes for tag in tags.finditer(reply))
    reasons = "".join([*rest, reply[position:]]).replace("****", "").strip().lstrip(":—– ")
    return said_yes, said_no, mentioned, reasons


def _normalize(word: str) -> str:
    for escape, character in (("&quot;", '"'), ("&apos;", "'"), ("&#39;", "'"), ("&amp;", "&")):
        word = word.replace(escape, character)
    return " ".join(word.split()).strip("*").casefold()


def _beside(text: str, tag: re.Match[str]) -> tuple[str, str]:
    start, end = tag.span()
    return text[max(0, start - _CONTEXT) : start], text[end : end + _CONTEXT]


def _opens_statement(before: str, after: str, refusing: bool) -> bool:
    """Checks that a tag begins a statement. It is laxer on a refusal, to avoid a false "done"."""
    earlier, _, line = before.rpartition("\n")
    if _QUOTED_LINE.match(line) or _UNTICKED.match(line) or _inside_quotes(before, after):
        return False
    if refusing and _LABEL.fullmatch(line):
        return True
    if lead := line.lstrip("# ").rstrip(_DECORATION):
        after_sentence = _SENTENCE_END.search(lead[-8:]) and not _NO_SENTENCE.search(lead)
        return bool(after_sentence) or (not after.strip() and _ends_by_itself(line))
    lines = earlier.rstrip().split("\n")
    # With more to follow, a heading can be part of an announced reply.
    while after.strip() and lines[1:] and (lines[-1].startswith("#") or not lines[-1].strip()):
        lines.pop()
    lead_in = lines[-1].rstrip(_DECORATION).rpartition(". ")[2]
    return not _introduces_mention(lead_in, after) or (refusing and not _OF_SAYING.search(lead_in))


def _ends_by_itself(line: str) -> bool:
    """Checks whether a line is complete without the tag that is joined to its end."""
    sentence = re.split(r"[.!?]\s|[。！？]", line)[-1].rstrip(_DECORATION)
    announces = _OF_SAYING.search(sentence) and _HYPOTHETICAL.search(sentence)
    last_words = sentence[-24:] if sentence.isascii() else sentence
    speaks = _SPEECH.search(sentence) or _FOREIGN_SAYING.search(last_words)
    unfinished = _NOT_YET.search(sentence) or _NEEDS_AN_OBJECT.search(sentence)
    closed = _CLOSED.search(line[-20:]) or _PLAIN_ITEM.match(line)
    return bool(closed) and not (announces or speaks or unfinished)


def _inside_quotes(before: str, after: str) -> bool:
    paragraph = before.rpartition("\n\n")[2]
    return paragraph.count("“") > paragraph.count("”") or any(
        paragraph.count(mark) % 2 and after.count(mark) % 2 for mark in ('"', "`", "'''")
    )


def _introduces_mention(sentence: str, after: str) -> bool:
    """Checks whether it runs on into the next line, as in "Once the tests pass I will print:"."""
    colon = sentence.endswith((":", "："))
    # In any language, a tag between a sentence's colon and more text is most likely an example.
    shown = after.strip() and len(sentence.encode()) > _LABEL_BYTES
    if colon and (shown or _NOT_YET.search(sentence)) and not _ENGLISH.search(sentence):
        return True
    runs_on = colon or _SPEECH.search(sentence) or _POINTS_AHEAD.search(sentence)
    return bool(runs_on and _HYPOTHETICAL.search(sentence))


def _closes_statement(after: str) -> bool:
    line, _, following = after.partition("\n")
    return not line.strip(_DECORATION + _EMOJI + ".!。") and not _TAKEN_BACK.match(following)


def _contexts(text: str, tags: re.Pattern[str]) -> Iterator[tuple[str, str]]:
    for tag in tags.finditer(text):
        before, after = _squeeze(*_beside(text, tag))
        yield (before, "") if before else ("", after)


def _squeeze(before: str, after: str) -> tuple[str, str]:
    return "".join(before.split())[-_ECHO_CHARS:], "".join(after.split())[:_ECHO_CHARS]


def _is_echo(before: str, after: str, echoes: set[tuple[str, str]]) -> bool:
    """Checks whether the text beside a tag repeats the text beside a tag that we sent."""
    before, after = _squeeze(before, after)
    same_lead_in = any((before[cut:], "") in echoes for cut in range(len(before)))
    return same_lead_in or any(("", after[:cut]) in echoes for cut in range(1, len(after) + 1))
