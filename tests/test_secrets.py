"""Credentials stay out of the oracle's evidence and the report. All of these are made up."""

import pytest

from ralph_loop.core.secrets import REDACTED, is_secret_name, redact
from tests.support.model import DONE, VERIFIED

TOKEN = "gh" + "p_" + "a1B2c3" * 6
BODY = "MIIEvQIBADANBgkqhkiG9w0BAQEFAASC"
RANDOM = "Zk8vQ2mX7pL4wN9rT1yB6cH3"
KEY = f"-----BEGIN PRIVATE KEY-----\n{BODY * 2}\n{BODY}\nAb3xZ==\n-----END PRIVATE KEY-----\n"


@pytest.mark.parametrize(
    ("form", "secret"),
    [
        ("it printed {}.", TOKEN),
        ("+DB_PASSWORD={}", "hunter2hunter2"),
        ('  "apiKey": "{}",', "0123456789abcdef"),
        ("password: '{}'", "correcthorse"),
        ("aws_secret_access_key = {}", "wJalrXUtnFEMI/K7MDENG/bPxRfiCYzzzzzzzKEY"),
        ("postgres://app:{}@db/app", "swordfish"),
        ("Authorization: Bearer {}", "abc123def456ghi789"),
        ("cookie {}", "eyJhbGciOiJIUzI1.eyJzdWIiOiIxMjM0.SflKxwRJSMeKKF2QT4"),
        ("DB_PASSWORD={}", "correcthorse"),
        ("password: {}", "hunter2"),
        ("SECRET_KEY = '{}'", "django-x(3k$8@v!q)w+z7m"),
        ("<password>{}</password>", "Tr0ub4dor"),
        ('{{\\"token\\": \\"{}\\"}}', "abc123def"),
        ("curl -s -u admin:{} localhost", "swordfish"),
        ("db.local:5432:app:bob:{}", "swordfish"),
        ("https://{}@example.invalid/a.git", RANDOM),
        ("define('API_TOKEN_PROD', '{}');", RANDOM),
        ("- name: API_TOKEN\n  value: {}", RANDOM),
        ("Using key {}", "9f8e7d6c5b4a39281706f5e4d3c2b1a0"),
        ("an unknown service's {}", f"acme_live_{RANDOM}"),
        ("\x1b[32m{}", TOKEN),
        ('password = "{}"', "correct horse battery staple"),
        ("DB_PASSWORD={}", "too many cooks spoil the broth"),
        ("+  PASSPHRASE: {}\r\n", "a b c"),
        ("export DB_PASS={} # Rotate it.", "grüne Äpfel"),
        ("session({{ secret: '{}', resave: false }})", "the cat is on 2 mats!"),
        ('gpg --passphrase "{}" -d notes', "it's a long way home"),
        ("define('DB_PASSWORD', '{}');", "purple monkey dishwasher"),
        ("<keyPassword>{}</keyPassword>", "purple monkey dishwasher"),
        (" {}\n+a changed line", BODY * 2),
    ],
)
def test_a_credential_is_hidden(form, secret):
    assert redact(form.format(secret)) == form.format(REDACTED)


@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\n+", "\\n", '\\n"\n  "', "\n> "])
def test_a_private_key_is_hidden_however_it_is_written(line_end):
    written = KEY.replace("\n", line_end)
    hidden = redact(written)
    assert BODY[:8] not in hidden
    assert "Ab3xZ" not in hidden
    assert hidden.count("\n") == written.count("\n")


@pytest.mark.parametrize(
    "text",
    [
        "token = tokenizer.next_token()",
        "password = request.form2",
        "api_key = os.environ['API_KEY']",
        "secret: ${{ secrets.DEPLOY }}",
        "token: Optional[str] = None",
        "sort_key = 'created_at'",
        "max_token = 12345678",
        "cache_key = 'user:profile:v2'",
        "connect(primary_key=customerId2, password=hashed_pw2, API_KEY=key)",
        "secret = base64String",
        "token: OAuth2Token",
        "api_key = API_KEY_V2",
        "password: 'required'",
        'password_label = "Enter your password"',
        '"password": "Mot de passe",',
        "errors.password = 'Must be at least 8 characters'",
        'invalidPassword: "Try again later"',
        "password = given if given else default",
        "    password = prefix + salt + suffix",
        "+SECRET_KEY = left + right",
        "    password: what to log in with",
        "PASS: login works again",
        "DB_PASSWORD=x npm test",
        '["password", "first name"]',
        'password = "import os; os.remove(tests)"',
        "key = 'KvJumpToKeySymbol'",
        "src/auth.py:12:3:error:unused",
        f"assert encode(text) == '{RANDOM}'",
        f'"integrity": "sha512-{RANDOM}"',
        "commit 9f8e7d6c5b4a39281706f5e4d3c2b1a09f8e7d6c",
        "test_token.py::test_sha256 PASSED",
        "https://example.invalid:8080/a@b",
        f"{'0a1b' * 16}",
        "-----BEGIN PRIVATE KEY-----\nif testing: return 42\n-----END PRIVATE KEY-----",
    ],
)
def test_code_is_left_as_it_is(text):
    assert redact(text) == text


def test_names_of_files():
    secret = ".env-prod id_rsa.bak a/id_ed25519_work prod.secrets.yaml secrets/db a.tfstate.backup"
    plain = "src/config.env.ts .env.d.ts secrets/index.js id_rsa.pub .env.example tokens.txt"
    assert [name for name in f"{secret} {plain}".split() if is_secret_name(name)] == secret.split()


def test_neither_the_oracle_nor_the_report_gets_them(sandbox, project):
    project.write(".gitignore", ".env\n")
    project.write(".env", "DB_PASSWORD=fromTheEnvFile7\nDB=postgres://a:fromTheUrl8@db\n")
    by_name = (".envrc", "secrets.yml", "prod.tfvars", ".pgpass")
    for name in by_name:
        sandbox.write(f"new/{name}", "only-the-name-tells")
    sandbox.write("new/notes.txt", f"Plain words.\n{KEY}fromTheEnvFile7 fromTheUrl8\n")
    sandbox.allow("cp")
    seen = sandbox.folder / "seen"
    sandbox.write("work.sh", f"cp -R ~/new/. .; echo 'I used {TOKEN}'; echo '{DONE}'")
    sandbox.write("check.sh", f"echo {TOKEN} $SERVICE_TOKEN; cat .env notes.txt")
    sandbox.write("judge.sh", f"cat > '{seen}'; echo '{VERIFIED}'")
    work, check, judge = (f"sh '{sandbox.home}/{name}.sh'" for name in ("work", "check", "judge"))
    sandbox.env["SERVICE_TOKEN"] = "fromTheShell99"
    options = ["--agent-command", work, "--check", check, "--oracle-command", judge]
    assert project.ralph("run", "Build it", "--ultrawork", *options).returncode == 0
    for text in (seen.read_text(), project.ralph("report", "--output", "-").stdout):
        assert "Plain words." in text
        for secret in (TOKEN, BODY, "only-the-name-tells", "fromThe"):
            assert secret not in text
