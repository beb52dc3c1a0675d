"""Recognises credentials, by a file's name or by their own form."""

import re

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
