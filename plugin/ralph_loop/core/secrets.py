"""Recognises credentials, by a file's name or by their own form, and hides them."""

import re
from collections.abc import Iterable, Iterator

_NAME = re.compile(
    r"(?:^|/)(?:"
    r"[^/]*\.env(?:\.[^/]+)?|\.env[_-][^/]+|\.envrc|\.dev\.vars|[._]netrc|\.npmrc|\.pypirc"
    r"|\.pgpass|pgpass\.conf|\.my\.cnf|\.htpasswd|\.git-credentials|\.dockercfg|\.s3cfg|\.boto"
    r"|\.terraformrc|\.docker/config\.json|\.kube/config|kubeconfig|credentials|\.secrets?"
    r"|\.?secrets/[\w-]+|id_(?:[rd]sa|ecdsa|ed25519)[\w-]*|\.[\w-]*(?:token|password)"
    r"|(?:[\w-]*\.)?(?:secrets?|credentials)(?:\.[\w-]+)?\.(?:json|ya?ml|toml|ini|properties|txt|csv)"
    r"|client_secret[^/]*\.json|(?:[\w-]+[_-])?(?:token|password|api[_-]?key)\.txt"
    r"|[^/]+\.(?:pem|key|p8|p12|pfx|jks|keystore|keytab|kdbx|ppk|tfvars|tfvars\.json|tfstate)"
    r")(?:\.(?:bak|backup|old|orig|save|local)|~)?$",
    re.IGNORECASE,
)
# A sample holds no real value, and code must be seen whatever it is called.
_HARMLESS = re.compile(
    r"[._-](?:example|sample|template|dist)(?:\.\w+)?$"
    r"|\.(?:[cm]?[jt]sx?|py|rb|go|rs|java|kt|cs|md)$|(?:^|/)README$",
    re.IGNORECASE,
)

# Only forms that nothing but a credential has belong here, since a match keeps a file out of git.
_TOKEN = re.compile(
    r"-----BEGIN [A-Z ]{0,20}PRIVATE KEY[A-Z ]{0,10}-----(?:\s|\\[rn])+[\w+/=:,\s\\-]{40}"
    r"|(?:(?<![A-Za-z0-9])|(?<=\\[nrt])|(?<=%\w\w)|(?<=\dm))(?:(?:AKIA|ASIA)[A-Z0-9]{16}\b"
    r"|gh[pousr]_[A-Za-z0-9]{36,}|github_pat_\w{40,}|glpat-[\w-]{20,}"
    r"|sk-(?:ant|proj|svcacct|or)-[\w-]{30,}|sk-[A-Za-z0-9]{40,}|[sr]k_live_[A-Za-z0-9]{20,}"
    r"|xox[abeprs]-\d[\w-]{20,}|AIza[\w-]{35}|SG\.[\w-]{22}\.[\w-]{43}|AGE-SECRET-KEY-1\w{58}"
    r"|npm_[A-Za-z0-9]{36}|pypi-Ag[\w-]{50,}|hf_[A-Za-z0-9]{34,}|ATATT3[\w=-]{60,}"
    r"|(?:ya29|hv[sbr])\.(?=[\w-]{0,60}\d)[\w-]{40,}|dapi[0-9a-f]{32}|\d{8,10}:AA[\w-]{33}"
    # This is a private key in base64 once more, as Kubernetes keeps it.
    r"|LS0tLS1CRUdJTi[A-Za-z0-9]{0,16}(?:UFJJVkFU|BSSVZBVE|QUklWQVR)[\w+/=]{40,})",
    re.ASCII,
)


def is_secret_name(path: str) -> bool:
    return bool(_NAME.search(path)) and not _HARMLESS.search(path)


def has_token(text: str) -> bool:
    """Says whether the text holds a private key, or a token of a well-known service."""
    return any("EXAMPLE" not in match[0] for match in _TOKEN.finditer(text))


# The rest is for hiding, where a wrong match costs little. Only plain words, or a run of characters
# with no space, are hidden, so that no code can be kept from the oracle by dressing it as a secret.
REDACTED = "[redacted]"

_PASSWORD = r"(?i:pass(?:word|wd|phrase)|(?<![a-z])pass|[_;]pwd)"
_LABEL = (
    rf"{_PASSWORD}|_KEY|(?i:secret|token|credentials?|_auth"
    r"|(?:api|access|private|secret|auth|account|signing|encryption|license|master)[_ -]?key)"
)
_ASSIGNED = re.compile(
    rf"""(?P<label>{_LABEL})(?:\\?["']\]?)?(?:: ?(?i:str|string))?"""
    r"""(?P<sign>[ \t]{0,40}(?::=|=>|[:=]|(?<= )is )[ \t]{0,40}|>(?=[^<\s]{6,200}</))"""
    r"""(?:b?\\?(?P<quote>["'`])(?P<quoted>[^\s"'`\\]{6,500}+)(?=\\?(?P=quote))"""
    r"""|(?P<bare>[\w+/=~!?|@#$%^&*.:-]{6,500}+)(?![(\[])(?=(?P<end>[,)]|;$)?))""",
    re.ASCII | re.MULTILINE,
)
_WORDS = r"\w[\w'’,.!?@#%^&*+~-]{0,40}+(?: {1,2}(?:[&+-] )?[\w@][\w'’,.!?@#%^&*+~-]{0,40}+){1,30}+"
_PHRASE = re.compile(
    r"(?P<label>_PASS|(?i:pass(?:word|wd|[_ -]?phrase)|_pwd|secret|mnemonic|psk"
    r"|(?:seed|recovery|secret)[_ -]?phrase|(?:secret|encryption|signing|master)[_-]?key))"
    r"""(?:\\?["']\]?)?(?:: ?(?i:&?str|string))?"""
    r"""(?P<sign>[ \t]{0,40}(?::=|=>|[:=])[ \t]{0,40}|>|(?: is|["']?,)? (?=["']))"""
    rf"""(?:b?\\?(?P<quote>["`])(?P<quoted>{_WORDS})\\?(?P=quote)"""
    rf"""|b?'(?P<single>{_WORDS.replace("'", "")})'"""
    rf"|(?P<bare>{_WORDS})(?=</|[ \t]{{0,40}}(?:#[^\n]{{0,200}})?\r?$))",
    re.MULTILINE,
)
# These words make a name or a value a message about a password.
_MESSAGE = re.compile(
    r"(?<![a-z])(?:your|please|must|should|cannot|confirm|forgot|invalid|incorrect|missing|required"
    r"|optional|expired|failed|characters|err(?:or)?|msg|too (?:short|long|weak)|not (?:set|match)"
    r")(?![a-z])"
)
# A passphrase may well hold these, so they count only at the start of a name or a caption.
_CAPTION = re.compile(r"(?i)you|enter|choose|re(?:set|peat)|show|hide|wrong|weak|empty|change")
# Without quotes, these make it an expression or a command, or else a parameter's description.
_CODE = re.compile(
    r"(?<!\S)(?:if|or|not|new|await|yield|lambda|str|string|bytes|none|null|np[mx]|yarn|node"
    r"|python3?|pytest|make|go|cargo|docker|psql|mysql|(?:ba)?sh|run|\+)(?![^\s,.])|\w[._]\w"
)
_DESCRIPTION = re.compile(r"\b(?:the|to|for|of|in|is|as|with)\b")
_IN_CONTEXT = re.compile(
    r"://[^\s/:@]{0,100}:([^\s/@$<{]{3,200})@|://(\w{20,200})@"
    r"|(?i:bearer|authorization: (?:basic|token)) (?=[\w+/.~-]{0,60}\d)([\w+/.~=-]{16,})"
    r"|(?:hooks\.slack\.com/services/|discord\.com/api/webhooks/)([\w/-]{20,})"
    r"|(?<![\w-])(eyJ[\w-]{8,}+\.eyJ[\w-]{8,}+\.[\w-]{8,})"
    r"""|(?:curl [^\n]{0,200}?(?:-u|--user) ["']?[\w@.-]{1,60}:|mysql\w{0,5} [^\n]{0,100}? -p"""
    r"""|login \S{1,60} password |--password )["']?([^\s"'$<{-][^\s"']{5,200})"""
    r"|:(?:\d{4,5}|\*):[a-z*][\w-]{0,60}:[a-z*][\w-]{0,60}:(\S{6,200})(?=\r?$)",  # As in .pgpass.
    re.ASCII | re.MULTILINE,
)
# Between the lines of a key there may be a diff's signs, quotes or escaped line ends.
_PRIVATE_KEY = re.compile(
    r"(-----BEGIN [A-Z ]{0,20}PRIVATE KEY[A-Z ]{0,10}-----)"
    r"((?:[\s\"'>,+#*-]|\\[rn]|(?:Proc-Type|DEK-Info): \S+|[A-Za-z0-9+/=]{16,}+|//"
    r"|[A-Za-z0-9+/=]++(?=(?:[\s\"'>,+#*/]|\\[rn]){0,20}-{5,6}END))++)"
)
_KEY_LINE = re.compile(
    r"(?m)^([-+ \t]{0,40})(?=\S{0,70}[a-z])(?=\S{0,70}[G-Z])[A-Za-z0-9+/]{64,76}(?=\r?$)"
)
_A_NAME = re.compile(
    r"[A-Za-z_]\w*(?:\??\.[A-Za-z_]\w*)+|[a-z]+(?:_[a-z]+\d?)+|[A-Z]+(?:_[A-Z]+\d?)+"
    r"|[$*&/<{%].*|[.~]/.*|\w+://.*|[^A-Za-z]+(?:T[\d:.]+Z?)?"
    r"|(?i:string|required|optional|hidden|default|disabled|enabled|undefined)"
)

# A random word alone may be a digest or test data. A hint before it, or a service's prefix, tells.
_LONG_WORD = re.compile(r"(?<![\w+/%-])[\w+/%-]{16,}+={0,2}", re.ASCII)
_HINT = re.compile(
    rf"(?:{_LABEL}|(?i:(?<![a-z])(?:key|pat|auth|sig|session|cookie|dsn)s?)|Key|Auth)"
    r"(?![a-z])[^\n]{0,40}(?:\n[-+ \t]{0,40}(?:value: )?\W?)?\Z"
)
_PREFIXED = re.compile(r"(?!sha\d|md5)(?:[a-z][a-z0-9]{1,7}|[A-Z]{2,8})[_-][\w-]{20,}", re.ASCII)


def redact(text: str, known: Iterable[str] = ()) -> str:
    """Hides credentials by their form or their label, and the `known` ones. Lines stay lines."""
    for value in known:
        text = text.replace(value, REDACTED)
    text = _PRIVATE_KEY.sub(lambda m: m[1] + re.sub(r"(?<!\\)\w[\w+/=]*", REDACTED, m[2]), text)
    text = _KEY_LINE.sub(rf"\1{REDACTED}", text)
    parts, done = [], 0
    for start, end in sorted(_spans(text)):
        if start >= done:
            parts += [text[done:start], REDACTED]
        done = max(done, end)
    return "".join([*parts, text[done:]])


def values_in(text: str) -> set[str]:
    """Finds the credentials in settings, to hide them where they are bare. No plain word is one."""
    found = (text[start:end] for start, end in _spans(text))
    return {each for each in found if len(each) >= (12 if each.isalpha() else 8)}


def _spans(text: str) -> Iterator[tuple[int, int]]:
    yield from (match.span() for match in _TOKEN.finditer(text) if match[0][0] != "-")
    yield from (match.span(match.lastindex or 0) for match in _IN_CONTEXT.finditer(text))
    for match in filter(_assigns_credential, _ASSIGNED.finditer(text)):
        yield match.span("quoted" if match["quote"] else "bare")
    for match in filter(_assigns_passphrase, _PHRASE.finditer(text)):
        yield match.span(match.lastindex or 0)
    for match in _LONG_WORD.finditer(text):
        word, start = match[0], match.start()
        if not _is_random(word):
            continue
        is_plain_digest = re.fullmatch(r"[a-z-]{4,}-[0-9a-f-]+", word)  # Builds are named so.
        prefixed = _PREFIXED.fullmatch(word) and not is_plain_digest
        if prefixed or _HINT.search(text, max(0, start - 120), start):
            yield match.span()


def _assigns_credential(assignment: re.Match[str]) -> bool:
    """Tells a credential from a plain word, a number, a path or a name in code."""
    label, value = assignment["label"], assignment["quoted"] or assignment["bare"]
    is_password = re.fullmatch(_PASSWORD, label)
    mixed = re.search(r"\d", value) and re.search("[A-Za-z]", value)
    if _A_NAME.fullmatch(value):
        return bool(assignment["quote"] and mixed and re.fullmatch(r"[A-Za-z_][\w.]*", value))
    if not assignment["quote"] and value.isidentifier() and not _is_random(value):
        if label.isupper() and assignment["sign"] == "=":  # It is a variable of the environment.
            return bool(mixed or is_password)
        in_code = assignment["end"] or (not is_password and re.search("[a-z0-9][A-Z]", value))
        if in_code or value.lower().startswith(label.lower()):
            return False
    if is_password and (mixed or (assignment["quote"] and not re.search("(?i)pass", value))):
        return True
    return len(value) >= 8 and bool(mixed or _is_random(value))


def _assigns_passphrase(assignment: re.Match[str]) -> bool:
    """Tells a passphrase from a message, a description or code."""
    value, sign, at = assignment[assignment.lastindex or 0], assignment["sign"], assignment.start()
    before = assignment.string[max(0, at - 100) : at].rpartition("\n")[2]
    name = re.split(r"\W", before)[-1]
    if _MESSAGE.search(re.sub("(?<=[a-z])(?=[A-Z])", " ", f"{name} {value}").lower()):
        return False
    is_caption = _CAPTION.match(value) or re.fullmatch(r"\D*(?:(?i:pass)\D*|[.?])", value)
    if _CAPTION.match(name) or (value[0].isupper() and is_caption):
        return False
    if sign == " ":
        return bool(re.search(r"--[\w-]*$", before))
    if sign.endswith(", "):  # It is an argument of a call, and no item of a list.
        return bool(re.search(r"""\(["'][\w.-]*$""", before))
    if not assignment["bare"]:
        return True
    begins_line = re.fullmatch(r"[-+#\s]*(?:export |ENV )?[\w.-]*", before)
    is_setting = begins_line or (sign == ">" and before.endswith(f"<{name}"))
    is_prose = value.count(" ") < 2 or _DESCRIPTION.search(value.lower())
    if is_prose and not assignment["label"].isupper():
        return False
    return bool(is_setting) and not _CODE.search(value.lower())


def _is_random(word: str) -> bool:
    """Says whether it has a long part that no person made of words."""
    for part in re.findall("[A-Za-z0-9]{12,}", word):
        readable = sum(map(len, re.findall("[A-Z][a-z]{2,}|[a-z]{4,}|[A-Z]{5,}", part)))
        cased = len(re.findall("[a-z][A-Z]", part))
        if len(re.findall(r"\d+", part)) >= 3 or (cased >= 2 and readable < 0.7 * len(part)):
            return True
    return False
