"""A closure as Promela: the names, the alphabet and the table that `step.pml` reads.

The table is data and not code, since gcc would take minutes over thousands of branches.
"""

import textwrap
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping

from ...model import effects as fx
from ...model.states import Entry, Task
from .alphabet import Words
from .closure import Closure, Successor, kind_name

MAX_PAGE = 4_000
"""spin's parser runs out of stack at some 5,000 numbers in one list."""

_Rows = list[tuple[Words, Successor]]

_KINDS = [kind for kind in vars(fx).values() if isinstance(kind, type)]
_RECORDS = ["SAVE", *(kind_name(kind) for kind in _KINDS if fx.Record in kind.__bases__)]
_ACTS = [kind_name(kind) for kind in _KINDS if fx.Act in kind.__bases__]
_ALWAYS_NAMED = "NONE", "ANY", "END_OF_ROW", "END_OF_STATE", "CHILD", "TASK", "GROUP", "SIGKILL"

_NOTATION = """\
#define FIRST_2(a, b, ...) a, b
#define FIRST_4(a, b, c, d, ...) a, b, c, d
#define EVENT(...) FIRST_4(__VA_ARGS__, NONE, NONE, NONE)
#define ON(...) EVENT(__VA_ARGS__),
#define GO(state) state,
#define DO(...) FIRST_2(__VA_ARGS__, NONE),
#define END END_OF_ROW,
#define END_STATE END_OF_STATE,"""

_HOW_TO_READ = """\
/* Each row is an event, the next state, and the effects in order. Its comment names the rows of
   the machine that moved. The first row that fits counts, and an event of the alphabet that fits
   none is ignored or refused. SAVE says that the stored identity of the process has changed. */"""


def table_text(closure: Closure, events: Collection[Words]) -> str:
    rows = [_rows_of(at, successors) for at, successors in enumerate(closure.successors)]
    effects = [effect for theirs in rows for _, each in theirs for effect in each.effects]
    used = (word for words in (*events, *effects) for word in words)
    names = list(dict.fromkeys([*_ALWAYS_NAMED, *_RECORDS, *_ACTS, *used]))
    pages = _pages(closure.entries, rows)
    longest = max((len(each.effects) for theirs in rows for _, each in theirs), default=0)
    parts = [
        "/* The machine, as `step` computed it. */",
        f"mtype = {{\n{_filled(', '.join(names))}\n}};",
        _NOTATION,
        f"#define NAMES {len(names) + 1}\n"
        f"#define LETTERS {len(events)}\n"
        f"#define STATES {len(rows)}\n"
        f"#define NO_ANSWER {len(rows)}\n"
        f"#define TABLE_SIZE {sum(size for _, size in pages)}\n"
        f"#define MOST_EFFECTS {max(longest, 1)}\n"
        f"#define IS_RECORD(kind) ({' || '.join(f'kind == {name}' for name in _RECORDS)})",
        _array("alphabet", [f"  {_call('ON', event)}" for event in events], 4 * len(events)),
        _HOW_TO_READ,
        *(_array(f"page_{at}", lines, size) for at, (lines, size) in enumerate(pages)),
        "#define LOAD_PAGES \\\n"
        + "; \\\n".join(f"  LOAD(page_{at}, {size})" for at, (_, size) in enumerate(pages)),
    ]
    return "\n\n".join(parts) + "\n"


def _rows_of(state: int, successors: Mapping[Words, Successor]) -> _Rows:
    by_kind: dict[str, dict[Words, Successor]] = {}
    for event, successor in successors.items():
        by_kind.setdefault(event[0], {})[event[1:]] = successor
    rows: _Rows = []
    for kind, theirs in by_kind.items():
        kept: _Rows = []
        for fields, successor in reversed(_merged(theirs)):
            # A row that changes nothing is needed only in front of one that would fit instead.
            if successor[:2] != (state, ()) or any(_overlap(fields, later) for later, _ in kept):
                kept.insert(0, (fields, successor))
        rows += (((kind, *fields), successor) for fields, successor in kept)
    return rows


def _overlap(one: Words, other: Words) -> bool:
    return all(a == b or "ANY" in (a, b) for a, b in zip(one, other, strict=True))


def _merged(successors: Mapping[Words, Successor]) -> _Rows:
    """The values of a field that are most often treated alike become one ANY, after the others."""
    if () in successors:
        return [((), successors[()])]
    if len(distinct := set(successors.values())) == 1:
        return [(("ANY",) * len(next(iter(successors))), distinct.pop())]
    by_value: dict[str, dict[Words, Successor]] = {}
    for fields, successor in successors.items():
        by_value.setdefault(fields[0], {})[fields[1:]] = successor
    rests = {value: tuple(_merged(theirs)) for value, theirs in by_value.items()}
    usual, count = Counter(rests.values()).most_common(1)[0]
    if count > 1:
        rests = {value: rest for value, rest in rests.items() if rest != usual} | {"ANY": usual}
    return [((value, *fields), each) for value, rest in rests.items() for fields, each in rest]


def _pages(entries: list[Entry], rows: list[_Rows]) -> list[tuple[list[str], int]]:
    """The lines of each page, and how many numbers they stand for."""
    pages: list[tuple[list[str], int]] = [([], 0)]
    for at, (entry, theirs) in enumerate(zip(entries, rows, strict=True)):
        size = 1 + sum(6 + 2 * len(each.effects) for _, each in theirs)
        if pages[-1][1] + size > MAX_PAGE:
            pages.append(([], 0))
        lines, so_far = pages[-1]
        lines += [f"  /* State {at}: {'; '.join(_description(entry))}. */"]
        lines += [*(_row(event, each) for event, each in theirs), "  END_STATE"]
        pages[-1] = lines, so_far + size
    return pages


def _row(event: Words, successor: Successor) -> str:
    state = "NO_ANSWER" if successor.state is None else successor.state
    effects = (_call("DO", effect) for effect in successor.effects)
    comment = [f"/* {successor.comment} */"] if successor.comment else []
    return " ".join(["   ", _call("ON", event), f"GO({state})", *effects, "END", *comment])


def _description(entry: Entry) -> Iterator[str]:
    yield f"node {entry.phase}" + (f" at index {entry.modify_index}" if entry.modify_index else "")
    if entry.final:
        yield f"final status {entry.final}"
    if entry.allocation:
        (task,) = entry.allocation.tasks
        yield f"allocation {entry.allocation.phase}"
        yield ", ".join([f"task {task.phase}", *_details(task)])


def _details(task: Task) -> Iterator[str]:
    for field, value in task._asdict().items():
        if field not in ("spec", "phase") and value != Task._field_defaults[field]:
            yield field if value is True or field == "process" else f"{field} {value}"


def _call(macro: str, words: Words) -> str:
    return f"{macro}({', '.join(words)})"


def _array(name: str, lines: Iterable[str], size: int) -> str:
    """Every macro ends in a comma, so one more number closes the list."""
    return "\n".join([f"hidden short {name}[{size + 1}] = {{", *lines, "  0", "};"])


def _filled(text: str) -> str:
    return textwrap.fill(text, 100, initial_indent="  ", subsequent_indent="  ")
