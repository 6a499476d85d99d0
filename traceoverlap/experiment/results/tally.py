"""The evidence about the results as it is gathered, and the verdict that follows from it."""

from collections import Counter
from dataclasses import dataclass, field

from traceoverlap.experiment.outcome import Difference, Results

_LAST_DIGITS = 1e-5  # of a value: the last two of float32's seven digits, which the order of a sum can change
_TELLS_NOTHING = 1e-3  # a value that varies by more than this share of itself cannot even show a difference
NOISE_FACTOR = 4  # times the range of the unchanged program's runs is the tolerance
_MOST_DOUBTS = 3
_IF_IT_VARIES = "Seed its random numbers, or allow for rounding with --tolerance."


@dataclass
class Tally:
    tolerance: float = 0.0  # relative, as the user gave it
    agreed: Counter[str] = field(default_factory=Counter)  # by source
    timings: int = 0
    noise: float = 0.0  # the most that any value's last digits vary, relative to it
    guessed_a_timing: bool = False  # by its label alone
    warnings: list[str] = field(default_factory=list)
    _doubts: dict[str, str] = field(default_factory=dict)
    _differences: list[tuple[Difference, bool]] = field(default_factory=list)
    _is_random: bool = False

    @property
    def most_noise(self) -> float:
        """The share of itself by which a value may vary and still be compared."""
        return max(_TELLS_NOTHING, self.tolerance)

    def doubt(self, kind: str, text: str) -> None:
        """Note why the results cannot be called equal. One example of each kind is enough."""
        self._doubts.setdefault(kind, text)

    def varies(self, text: str) -> None:
        """The unchanged program does not repeat this result."""
        self._is_random = True
        self.doubt("varies", f"{text} {_IF_IT_VARIES}")

    def noisy(self, relative: float, where: str) -> None:
        """A mean of many random numbers varies little, but more than rounding does. It can differ, and never agree."""
        self.noise = max(self.noise, relative)
        if relative > max(_LAST_DIGITS, self.tolerance):
            self.doubt("varies", f"The unchanged program varies by {relative:.0e} at {where}. {_IF_IT_VARIES}")

    def differs(self, difference: Difference, *, could_be_chance: bool) -> None:
        """All runs of AFTER leave the range of BEFORE's. A value with few digits can do so by chance."""
        self._differences.append((difference, could_be_chance))

    @property
    def difference(self) -> Difference | None:
        """The first that the noise of other values does not explain, nor chance in a program that is random."""
        for difference, could_be_chance in self._differences:
            is_like_noise = difference.relative is not None and difference.relative <= NOISE_FACTOR * self.noise
            if not is_like_noise and not (could_be_chance and self._is_random):
                return difference
        return None

    @property
    def doubts(self) -> list[str]:
        if self.difference:
            return []
        doubts = list(self._doubts.values())
        for first, _ in self._differences[:1]:
            doubts.append(f"At {first.where}, {first.before} became {first.after}, but other values vary as much.")
        if not doubts and not self.agreed.total():
            doubts.append(
                "Nothing was compared: the program prints no values, and no read-back or file was seen. "
                "Print a result, or name its file with --file."
            )
        return doubts[:_MOST_DOUBTS]

    @property
    def results(self) -> Results:
        return "differ" if self.difference else "unknown" if self.doubts else "equal"

    @property
    def has_differences(self) -> bool:
        return bool(self._differences)

    @property
    def is_doubted(self) -> bool:
        return bool(self._doubts or self._differences)

    @property
    def is_clean(self) -> bool:
        """Whether all that was compared agrees, so that further runs have nothing to decide."""
        return not (self.is_doubted or self.guessed_a_timing)
