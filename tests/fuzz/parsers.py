"""Each parser of text as one function, and the fragments that mean something to it.

The tests join the fragments at random. `benchmarks/parsers.py` repeats them.
"""

from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

from ralph_loop.agents import failures
from ralph_loop.backlog.task_file import TaskFile
from ralph_loop.config import arguments, config_file, values
from ralph_loop.core import keyword, promise, text
from ralph_loop.verify import output, shell
from ralph_loop.verify.guard import inline, kinds, mixed, scripts

NOW = 1_798_884_000
DONE = "<promise>DONE</promise>"
HUGE = "9" * 5000  # more digits than Python converts


class Parser(NamedTuple):
    run: Callable[[str], object]
    fragments: list[str]


def reply(said):
    reading = promise.read(f"{said}\n{DONE}", "DONE", promise.BLOCKED, [said[: len(said) // 2]])
    return reading, promise.says_stop(said, []), promise.inert(said)


def command(typed):
    return values.checked(arguments.parse(typed).options)


def prompt(typed):
    return [keyword.find_task(each, ["ulw"]) for each in (typed, f"ulw {typed}", f"{typed} ulw")]


def plain_text(said):
    return text.mask_fences(said), text.printable(said), text.headline(said)


def read_config(content):
    with TemporaryDirectory() as folder:
        path = Path(folder, "config.toml")
        path.write_bytes(content.encode(errors="surrogatepass"))
        return values.checked(config_file.read(str(path)), path.name)


def check_output(printed):
    kept, content = output.Output(), printed.encode(errors="surrogatepass")
    for start in range(0, len(content), 1 << 16):
        kept.add(content[start : start + (1 << 16)])
    return output.failure_excerpt(kept.text())


def inline_tests(path):
    def run(source):
        switched_off = source.replace("#[test]", "#[test] #[ignore]")
        return [inline.weakened({path: source}, {path: each}) for each in (source, switched_off)]

    return run


def mixed_file(name, usual):
    def run(content):
        pairs = [(usual, content), (content, usual)]
        return [mixed.with_original_steering(name, *pair, keep_added=False) for pair in pairs]

    return run


def script(content):
    checks = [content, "make", "./check.sh", "npm test"]
    return scripts.run_by(checks, "/p", lambda _: content), scripts.named_by(checks, "/p")


def path_kind(path):
    return kinds.tests_something(path), kinds.steers_checks(path), kinds.is_built(path)


def words(text):
    return [*text.split("¦"), " ", "\n", "a", "1"]


TOML = "[¦]¦[[¦]]¦{¦}¦=¦.¦,¦\"¦'¦\\¦#¦a.¦a=1\n¦nan¦true¦0x¦1979-05-27"
PARSERS = {
    "replies": Parser(reply, words(
        f"{DONE}¦<promise>¦</promise>¦&lt;promise&gt;¦<¦BLOCKED:¦STOP_LOOP¦<task>¦<!--¦```¦`¦\"¦“"
        "¦*¦.¦:¦>¦\r¦not ¦\\"
    )),
    "slash commands": Parser(command, words(
        "--check ¦--max-iterations ¦--max-time=¦--max-cost ¦--completion-promise ¦--ultrawork "
        "¦--strategy¦--¦-¦—¦=¦:¦\"¦'¦“¦”¦`¦```¦\\¦(¦.¦$"
    )),
    "keywords": Parser(prompt, words("ulw¦:¦,¦.¦?¦-¦=¦`¦```¦with ¦is ¦>¦\t")),
    "text": Parser(plain_text, words("`¦```¦~~~¦- ¦1. ¦\t¦\r¦\x1b")),
    "failures": Parser(lambda said: failures.classify(said, NOW), words(
        "usage limit ¦rate_limit_event¦status ¦429¦resets ¦try again in ¦retry-after: ¦Feb 30 "
        "¦Dec 31, 9999, ¦Jan 1, 0001, ¦11pm¦:99¦ (UTC)¦ (America)¦.¦s¦ſ¦mıllis¦h¦http/"
    )),
    "Markdown task files": Parser(TaskFile("a.md").read, words(
        "- [ ] a\n¦- [x] ¦- ¦1. ¦> ¦[ ]¦[¦]¦[a]: ¦:¦\"¦(¦T1 ¦depends on ¦,¦#¦=¦```¦<!--¦<a¦\t¦\r"
        "¦\u00a0¦\x0c¦  "
    )),
    "JSON task files": Parser(TaskFile("a.json").read, words(
        '[¦]¦{¦}¦,¦"¦\\¦{"title":"a"}¦{"title":¦"passes":¦"priority":¦"tasks":¦null¦NaN¦"\\ud800"'
    )),
    "YAML task files": Parser(TaskFile("a.yaml").read, words(
        "tasks:\n¦- title: a\n¦  completed: ¦- ¦: ¦? ¦[¦]¦{¦}¦,¦'¦\"¦|¦#¦&a ¦*a¦!a ¦---\n¦\t¦\r¦  "
    )),
    "JSON Lines task files": Parser(TaskFile("a.jsonl").read, words(
        '{"title":"a"}\n¦{"title":"a",¦"id":¦"dependencies":¦"status":¦[¦]¦{¦}¦,¦null¦\r'
    )),
    "config files": Parser(read_config, words(
        f"{TOML}¦max_iterations=¦max_cost=¦max_time=¦check=¦keywords=¦strategy=¦yolo="
    )),
    "checks' output": Parser(check_output, words(
        "\x1b¦\x1b[¦\x1b]¦\r¦error¦error[¦Error¦FAIL¦assertion¦E  ¦ok¦.¦:"
    )),
    "shell lines": Parser(shell.simple_commands, words("\"¦'¦\\¦;¦&&¦(¦a=¦#")),
    "scripts of checks": Parser(script, words(
        "npm ¦make ¦cd ¦env ¦sh ¦-c ¦python ¦./test.sh¦../¦/¦;¦a=¦'¦\0"
    )),
    "Rust tests": Parser(inline_tests("a.rs"), words(
        "#[test] fn a() {¦#[cfg(test)] mod t {¦fn a() {}¦assert!(¦mod ¦#¦#![a]¦[¦]¦{¦}¦(¦)¦;¦,"
        "¦r#¦\"¦'¦'\\¦\\¦/*¦/// ¦assert¦a::"
    )),
    "doctests": Parser(inline_tests("a.py"), words(">>> ¦>>> a\n¦'''¦\t")),
    "pyproject.toml": Parser(
        mixed_file("pyproject.toml", "[tool.pytest]\na = 1\n"), words(f"{TOML}¦tool¦tool.ruff")
    ),
    "setup.cfg": Parser(mixed_file("setup.cfg", "[tox]\na = 1\n"), words("[¦]¦[tox]¦=")),
    "paths": Parser(path_kind, words("/¦.¦_¦-¦test¦Test¦tests/¦.test.¦.egg-info¦tsconfig.")),
}  # fmt: skip
