"""What the words of a Markdown heading or label say about the boxes under it."""

import re

ID = r"[A-Z]{1,10}-?\d+(?:\.\d+)*"

_TASK = (
    r"(?i:(?:sub-?)?task|tarea|tarefa|tâche|aufgabe|attività|compito|taak|zadanie|úkol|uppgift"
    r"|görev|tugas|nhiệm vụ|задача|завдання|任务|任務|タスク|작업|태스크)"
)
_STEP = r"(?i:step|paso|passo|étape|schritt|stap|krok|шаг|步骤|步驟|ステップ)"
_WORK = rf"(?:{_STEP}|(?i:(?:user )?story|iteration|ticket|issue))"
_NUMBER = r"\d+(?:\.\d+)*"
_OTHER_NUMBER = r"(?: [A-Z]| (?i:one|two|three|four|five|six|seven|eight|nine|ten))"
_NUMBERING = re.compile(rf"{_NUMBER}\.?\s+")
_DECORATION = re.compile(r"^[\W_]+|\*\*|[\s*_]+$")
_CHARS = 500

TASK = re.compile(
    rf"{_TASK}(?:\s*#?[A-Z]{{0,3}}-?\d|\s*[一二三四五六七八九十]+(?!\w)|\s*[:：]"
    rf"|{_OTHER_NUMBER}(?:\s*[:：.]| [-–—]))"
)
LIKE_A_TASK = re.compile(rf"{_WORK}\s*#?\d")
STEP = re.compile(rf"{_STEP}\s*\d")
NUMBERED = re.compile(rf"{_NUMBERING.pattern}|(?i:feature)\s*\d")
# P1, M2 and their like are priorities, milestones, quarters, versions, weeks and sprints.
WITH_ID = re.compile(rf"(?![PMQVWS]\d|PHASE)([A-Z]{{1,10}}-?)({_NUMBER})\]?([:.\s])")
OWN_NUMBER = re.compile(
    rf"(?:(?:{_TASK}|{_WORK}|(?i:feature))\s*#?((?:[A-Z]{{1,3}}-?)?{_NUMBER}[a-z]?)"
    r"(?:\s*[-–—:：.)]\s*|\s+)|(\d+(?:\.\d+)+|\d+(?=\.))\.?\s+)(.+)"
)
NEEDS_NUMBERS = re.compile(
    rf"(?im)^[-*_ ]{{0,6}}(?:depends on|dependencies|blocked by)[:*_ ]+"
    rf"({_TASK}s? {_NUMBER}(?:(?:,|,? and) (?:{_TASK} )?{_NUMBER})*)"
)

_CRITERIA = re.compile(
    r"(?i)(?:\w+ )?(?:(?:acceptance|success|completion|exit|done|validation|verification) criteria"
    r"|definition of done)\b|(?:acceptance|dod|acs?|done when)\W*$"
    r"|crit[eéè]r\w+ d(?:e |i |['’])(?:ac+e|éxito|sucesso)|(?:akzeptanz|abnahme)kriterien"
    r"|defini\w+ de (?:hecho|terminado|pronto)|критерии (?:при[её]мки|готовности)"
    r"|[验驗]收(?:标准|標準|条件)|完成(?:标准|定义)|受け?入れ?(?:基準|条件)|完了(?:条件|の定義)"
    r"|(?:인수|수용|승인|완료) ?(?:기준|조건)"
)
_TASK_LIST = re.compile(
    r"(?i)(?:(\w+) )?(?:(?:sub-?)?tasks|to-?dos?|task (?:list|breakdown)|tareas|tarefas|tâches"
    r"|aufgaben|задачи|(?:任务|任務|タスク|작업)(?:列表|清单|一覧| 목록)?)(?:$|\s*[^\w\s]| and)"
)
_ALL_TASKS = ("", "implementation", "development", "technical", "dev")


def bare(title: str) -> str:
    """Drops emphasis, and any emoji in front."""
    return _DECORATION.sub("", title[:_CHARS]) + title[_CHARS:]


def name(title: str) -> str:
    """Drops a heading's numbering too."""
    title = bare(title)
    return bare(title[number.end() :]) if (number := _NUMBERING.match(title)) else title


def of_criteria(title: str) -> bool:
    return bool(title and _CRITERIA.match(name(title)))


def of_tasks(title: str) -> bool:
    return bool(_TASK_LIST.match(name(title)))


def of_all_tasks(title: str) -> bool:
    """Checks for Tasks or Implementation Tasks, as against Optional Tasks."""
    found = _TASK_LIST.match(name(title))
    return bool(found and (found[1] or "").lower() in _ALL_TASKS)
