"""What `--require` asks of a statistic, such as `plcc>=0.99`."""

import operator
import re
from dataclasses import dataclass
from typing import Self

from benchkit.errors import InputError, unknown
from benchkit.wording import STATISTICS

# Each sign's test, and the words for what meets it and for what does not
_SIGNS = {
    "<=": (operator.le, "at most", "above"),
    ">=": (operator.ge, "at least", "below"),
    "<": (operator.lt, "below", "at least"),
    ">": (operator.gt, "above", "at most"),
}


@dataclass(frozen=True)
class Requirement:
    """`name` is its `check` in verdict.json."""

    name: str
    statistic: str
    sign: str
    threshold: float

    @classmethod
    def parse(cls, text: str) -> Self:
        found = re.fullmatch(r"\s*(\w+)\s*([<>]=?)\s*([-+]?(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d\d?)?)\s*", text.lower())
        if not found:
            raise InputError(
                f"--require {text!r} is not a statistic, a sign and a number, such as 'plcc>=0.99'. "
                "In a shell, put it in quotes."
            )
        if found[1] not in STATISTICS:
            raise unknown("statistic", found[1], STATISTICS)
        return cls(text, found[1], found[2], float(found[3]))

    def is_met_by(self, value: float) -> bool:
        return _SIGNS[self.sign][0](value, self.threshold)

    def excess(self, value: float) -> float:
        """How far it is on the wrong side of the threshold."""
        return value - self.threshold if "<" in self.sign else self.threshold - value

    @property
    def in_words(self) -> tuple[str, str]:
        """What meets it, and what does not."""
        _, met, unmet = _SIGNS[self.sign]
        return f"{met} {self.threshold:z.10g}", f"{unmet} {self.threshold:z.10g}"
