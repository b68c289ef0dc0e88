"""Short labels for long names, which still tell the names apart."""

from collections import Counter, defaultdict
from collections.abc import Iterable

from pyxphi.report.wording import shortened, without_arguments


def distinct_labels(names: Iterable[str], longest: int) -> list[str]:
    """Shortens each name to `longest` characters, and gives different names different labels.

    Names that would shorten alike are shown from just before their first difference. If that is
    not enough, they are numbered.
    """
    given = list(names)
    alike = defaultdict(list)
    for name in dict.fromkeys(given):
        brief = without_arguments(name) if len(name) > longest else name
        alike[shortened(brief, longest)].append(name)
    labels: dict[str, str] = {}
    for label, group in alike.items():
        start = max(_first_difference(group) - longest // 4, 0)
        labels |= {name: _excerpt(name, start, longest) if group[1:] else label for name in group}
    uses = Counter(labels.values())
    for number, (name, label) in enumerate(labels.items(), start=1):
        if uses[label] > 1:
            labels[name] = f"{number}: " + shortened(label, longest - len(f"{number}: "))
    return [labels[name] for name in given]


def _first_difference(names: list[str]) -> int:
    pairs = enumerate(zip(min(names), max(names), strict=False))
    return next((at for at, (one, other) in pairs if one != other), len(min(names)))


def _excerpt(name: str, start: int, longest: int) -> str:
    rest = "…" * bool(start) + name[start:]
    return rest if len(rest) <= longest else rest[: longest - 1] + "…"
