"""Which snapshot to test next, and what the verdicts so far add up to."""

from itertools import pairwise
from uuid import UUID

from snapshots.actions.bisecting.searches import finish
from snapshots.models import Bisection, BisectionState, BisectionStep, Verdict

# Halving needs 20 steps for a million snapshots. Only skips lead further.
MAX_STEPS = 100
_NOT_FOUND = 127


def steps_left(bisection: Bisection) -> int:
    """At most this many, counting the one that runs, unless some are skipped."""
    if bisection.state != BisectionState.RUNNING:
        return 0
    judged = bisection.steps.exclude(verdict=None).count()
    return max(0, 2 - judged) + (bisection.suspects - 1).bit_length()


def next_snapshot(bisection: Bisection) -> UUID | None:
    """With no step under way. None means that the search is over, and its row says how."""
    steps = list(bisection.steps.defer("sealed_output"))
    if problem := _wrong_end(steps):
        finish(bisection, BisectionState.FAILED, problem)
        return None
    if len(steps) < 2:
        return (bisection.good, bisection.bad)[len(steps)]
    verdicts = {str(step.snapshot): step.verdict for step in steps}
    line = _narrowed(bisection.line, verdicts)
    running = Bisection.objects.filter(pk=bisection.pk, state=BisectionState.RUNNING)
    running.update(line=line, suspects=len(line) - 1)
    bisection.line = line
    # The middle of the longest untested stretch, so that a run of skips is not walked one by one.
    tested = [0, *(at for at in range(1, len(line) - 1) if line[at] in verdicts), len(line) - 1]
    low, high = max(pairwise(tested), key=lambda gap: gap[1] - gap[0])
    if high - low > 1 and len(steps) < MAX_STEPS:
        return UUID(line[(low + high) // 2])
    _conclude(bisection, line, gave_up=high - low > 1)
    return None


def _wrong_end(steps: list[BisectionStep]) -> str | None:
    for step, end in zip(steps, (Verdict.GOOD, Verdict.BAD), strict=False):
        if step.verdict == Verdict.SKIPPED:
            return f"The {end} snapshot can't be tested. {step.note}"
        if step.exit_code == _NOT_FOUND and end == Verdict.GOOD:
            return (
                f"The test ends with exit code {_NOT_FOUND} at the good snapshot, so a program wasn't found. "
                "It runs in a new shell: if it needs a virtual environment, activate that in the command."
            )
        if step.verdict != end and end == Verdict.GOOD:
            how = "timed out" if step.timed_out else f"fails with exit code {step.exit_code}"
            return f"The test {how} at the good snapshot too. Check the command, or choose an earlier one."
        if step.verdict != end:
            return "The test passes at the bad snapshot too. Check the command, or choose a later one."
    return None


def _narrowed(line: list[str], verdicts: dict[str, str | None]) -> list[str]:
    good = max((at for at, each in enumerate(line) if verdicts.get(each) == Verdict.GOOD), default=0)
    bad = min((at for at, each in enumerate(line) if verdicts.get(each) == Verdict.BAD), default=len(line))
    return line[good : bad + 1]


def _conclude(bisection: Bisection, line: list[str], *, gave_up: bool) -> None:
    culprit = bisection.session.snapshots.filter(pk=line[-1]).first()
    last_good: object = line[0]
    if len(line) > 2:
        why = f"The search stopped after {MAX_STEPS} steps" if gave_up else "Some snapshots were skipped"
        message = f"{why}, so the first bad one is this or one of the {len(line) - 2:,} before it."
    else:
        message = "This is the first snapshot at which the test fails."
        # Its parent has the same files as the one that was tested, and is closer in time.
        if culprit and culprit.parent and bisection.session.snapshots.filter(pk=culprit.parent).exists():
            last_good = culprit.parent
    if culprit is None:
        message += " It has been deleted meanwhile."
    finish(bisection, BisectionState.FOUND, message, culprit=line[-1], last_good=last_good)
