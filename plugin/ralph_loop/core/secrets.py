"""Recognises credentials, by a file's name or by their own form, and hides them."""

import re
from collections.abc import Iterable

_NAME = re.compile(
    r"(?:^|/)(?:"
    r"[^/]*\.env(?:\.[^/]+)?|\.envrc|\.dev\.vars|[._]netrc|\.npmrc|\.pypirc|\.pgpass|\.my\.cnf"
    r"|\.htpasswd|\.git-credentials|\.dockercfg|kubeconfig|credentials|id_(?:[rd]sa|ecdsa|ed25519)"
    r"|\.?(?:secrets?|credentials)(?:\.[\w-]+)?\.(?:json|ya?ml|toml|ini|properties|txt)"
    r"|[^/]+\.(?:pem|key|p12|pfx|jks|keystore|ppk|tfvars|tfvars\.json|tfstate)"
    r")$",
    re.IGNORECASE,
)
_SAMPLE = re.compile(r"[._-](?:example|sample|template|dist)(?:\.\w+)?$", re.IGNORECASE)

# Only forms that nothing but a credential has belong here, since a match keeps a file out of git.
_TOKEN = re.compile(
    r"-----BEGIN [A-Z ]{0,20}PRIVATE KEY[A-Z ]{0,10}-----(?:\s|\\[rn])+[\w+/=:,\s\\-]{40}"
    r"|\b(?:(?:AKIA|ASIA)[A-Z0-9]{16}\b"
    r"|gh[pousr]_[A-Za-z0-9]{36,}|github_pat_\w{40,}|glpat-[\w-]{20,}"
    r"|sk-(?:ant|proj|svcacct|or)-[\w-]{30,}|sk-[A-Za-z0-9]{40,}|[sr]k_live_[A-Za-z0-9]{20,}"
    r"|xox[abeprs]-\d[\w-]{20,}|AIza[\w-]{35}|SG\.[\w-]{22}\.[\w-]{43}"
    r"|npm_[A-Za-z0-9]{36}|pypi-Ag[\w-]{50,}|hf_[A-Za-z0-9]{34,})",
    re.ASCII,
)


def is_secret_name(path: str) -> bool:
    return bool(_NAME.search(path)) and not _SAMPLE.search(path)


def has_token(text: str) -> bool:
    """Says whether the text holds a private key, or a token of a well-known service."""
    return any("EXAMPLE" not in match[0] for match in _TOKEN.finditer(text))


# The rest is for hiding, where a wrong match costs little. Only a run of characters with no space
# is ever hidden, so that no code can be kept from the oracle by dressing it as a secret.
REDACTED = "[redacted]"

_SECRET_WORD = (
    r"(?i:pass(?:word|wd|phrase)|(?<![a-z])pass|_pwd|secret|token|credentials?"
    r"|(?:api|access|private|secret|auth|account|signing|encryption|license|master)[_ -]?key|_key"
    r"|secret_key_base|_auth)"
)
_VALUE = r"[\w+/=~!@#$%^&*.:-]"
_ASSIGNED = re.compile(
    rf"""{_SECRET_WORD}["'\]]{{0,2}}[ \t]{{0,40}}(?::=|=>|[:=]|(?<= )is )[ \t]{{0,40}}"""
    rf"""(?P<quote>["']?)(?P<value>{_VALUE}{{8,}}+)(?![(\[])""",
    re.ASCII,
)
_IN_CONTEXT = re.compile(
    r"(://[^\s/:@]{0,100}:)[^\s/@$<{]{3,200}(?=@)"
    r"|((?i:bearer|authorization: (?:basic|token)) )(?=[\w+/.~-]{0,60}\d)[\w+/.~=-]{16,}"
    r"|(hooks\.slack\.com/services/|discord\.com/api/webhooks/)[\w/-]{20,}"
    r"|(?<![\w-])eyJ[\w-]{8,}+\.eyJ[\w-]{8,}+\.[\w-]{8,}",
    re.ASCII,
)
# Between the lines of a key there may be a diff's signs, quotes or escaped line ends.
_PRIVATE_KEY = re.compile(
    r"(-----BEGIN [A-Z ]{0,20}PRIVATE KEY[A-Z ]{0,10}-----)"
    r"((?:[\s\"'>,+-]|\\[rn]|(?:Proc-Type|DEK-Info): \S+|[A-Za-z0-9+/=]{16,}+"
    r"|[A-Za-z0-9+/=]++(?=(?:[\s\"'>,+]|\\[rn]){0,20}-{5,6}END))++)"
)
_KEY_LINE = re.compile(
    r"(?m)^([-+ \t]{0,40})(?=\S{0,70}[a-z])(?=\S{0,70}[G-Z])[A-Za-z0-9+/]{64,76}(?=\r?$)"
)
_A_NAME = re.compile(r"[A-Za-z_]\w*(?:\.[A-Za-z_]\w*)+|[a-z]+(?:_[a-z]+\d{0,3})+|[$*&/].*|\./.*")


def redact(text: str, known: Iterable[str] = ()) -> str:
    """Hides credentials by their form or their label, and the `known` ones. Lines stay lines."""
    for value in known:
        text = text.replace(value, REDACTED)
    text = _PRIVATE_KEY.sub(lambda m: m[1] + re.sub(r"(?<!\\)\w[\w+/=]*", REDACTED, m[2]), text)
    text = _KEY_LINE.sub(rf"\1{REDACTED}", text)
    text = _TOKEN.sub(lambda m: m[0] if m[0].startswith("-") else REDACTED, text)
    text = _IN_CONTEXT.sub(lambda m: "".join(filter(None, m.groups())) + REDACTED, text)
    return _ASSIGNED.sub(
        lambda m: m[0].removesuffix(m["value"]) + REDACTED if _is_credential(m) else m[0], text
    )


def labelled_values(text: str) -> set[str]:
    """Finds the credentials that settings assign, to hide them where they are bare."""
    return {match["value"] for match in _ASSIGNED.finditer(text) if _is_credential(match)}


def _is_credential(assignment: re.Match[str]) -> bool:
    """Tells a credential from a plain word, a number, a path or a name in code."""
    value = assignment["value"]
    if _A_NAME.fullmatch(value) and not (assignment["quote"] and re.search(r"\d", value)):
        return False
    is_password = assignment["quote"] and assignment[0].lower().startswith("pass")
    mixed = re.search(r"\d", value) and re.search("[A-Za-z]", value)
    random_case = len(re.findall("[a-z][A-Z]", value)) * 5 > len(value)
    return bool(mixed or random_case or (is_password and "pass" not in value.lower()))
