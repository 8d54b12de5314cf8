"""The one loop of every algorithm. It only decides what comes next, and leaves the work to tasks:
Python functions, or on a small table a tape of the kernels that those functions call."""

import math
from typing import Any, NamedTuple

from numba.extending import register_jitable

from mixtura.compute.jit import STEP
from mixtura.compute.tape import Tasks, perform

#: The tasks: an M step on given memberships; an E step, which gives the objective; the last one; an
#: M step; to extrapolate by a stride, and say if that is a distribution; and to undo that.
IMPOSE, SWEEP, CONCLUDE, MAXIMIZE, LEAP, RETREAT = range(6)


class Plan(NamedTuple):
    #: M steps on given memberships, before the first iteration.
    imposed: int
    #: The bounds on the number of iterations.
    least: int
    most: int
    #: On the objective; at 0 a run does not settle.
    tolerance: float
    accelerate: bool


@register_jitable
def _settled(earlier: float, gain: float, tolerance: float) -> bool:
    """Whether the last gain, and all that the gains' decay says is to come (Aitken), are small."""
    if not gain > 1e-3 * tolerance:
        return not earlier > tolerance
    return gain < earlier and gain * earlier / (earlier - gain) < tolerance


@register_jitable(**STEP)
def iterate(tasks: Tasks, history: Any, plan: Plan) -> tuple[int, bool]:
    """Note the objective after n iterations as `history[n]`. Returns their number, and whether they
    settled.

    To `accelerate` is to use the squared extrapolation of Varadhan and Roland (2008). After plain
    steps θ₀, θ₁, θ₂ whose errors shrink by λ a step, the limit is near (1 − a)² θ₀ + 2a(1 − a) θ₁ +
    a² θ₂, for a stride a = 1 / (1 − λ). The gains shrink by λ², which gives λ with no norm on the
    parameters. A leap is kept if, one M step later, it has lost nothing.
    """
    imposed, least, most, tolerance, accelerate = plan
    for _ in range(imposed):
        perform(tasks, IMPOSE, 0.0)
    second = third = math.nan
    stride, longest, settled = 1.0, 4.0, False
    # Plain steps in a row, and E steps until a leap is judged.
    plain = landing = 0
    for n in range(most + 1):
        objective = perform(tasks, SWEEP if n < most else CONCLUDE, 0.0)
        # A leap may leave the constraints, so its likelihood is not yet the run's.
        missed = landing == 1 and not objective >= third
        first, second, third = second, third, third if missed or landing == 2 else objective
        history[n] = third
        # Under a spatial field the objective may also fall.
        earlier, gain = abs(second - first), abs(third - second)
        settled = n >= least and plain >= 2 and tolerance > 0 and _settled(earlier, gain, tolerance)
        # Just after a leap the gains understate what a slow direction still holds.
        settled = settled and (not accelerate or (third - second) * stride < tolerance)
        if settled or n == most:
            return n, settled
        if missed:
            landing, longest = 0, max(2.0, stride / 4)
            perform(tasks, RETREAT, 0.0)
            continue
        perform(tasks, MAXIMIZE, 0.0)
        landing, plain = int(landing == 2), 0 if landing == 2 else plain + 1
        if accelerate and plain >= 3 and n + 4 <= most:
            rate = math.sqrt(max(third - second, 0.0) / max(second - first, 1e-300))
            stride = min(longest, 1 / max(1 - rate, 1e-9))
            if stride > 1.5 and perform(tasks, LEAP, stride):
                landing, plain, longest = 2, 0, max(longest, 2 * stride)
            elif stride > 1.5:
                longest = max(2.0, stride / 2)
                perform(tasks, RETREAT, 0.0)
    return most, settled
