"""When a run stops, and when it extrapolates."""

import math

#: The strides of a plain step, and of one that takes the last leap back.
STEP, RETREAT = 1.0, 0.0


class Course:
    """One run's objective from iteration to iteration, and the stride that it takes next.

    To `accelerate` is to use the squared extrapolation of Varadhan and Roland (2008). After plain
    steps θ₀, θ₁, θ₂ whose errors shrink by λ a step, the limit is near (1 − a)² θ₀ + 2a(1 − a) θ₁ +
    a² θ₂, for a stride a = 1 / (1 − λ). The gains shrink by λ², which gives λ with no norm on the
    parameters. A leap is kept if, one M step later, it has lost nothing.
    """

    def __init__(self, least: int, most: int, tolerance: float, accelerate: bool) -> None:
        """`least` and `most` bound the iterations. At a `tolerance` of 0 no run converges."""
        self.least, self.most, self.tolerance, self.accelerate = least, most, tolerance, accelerate
        self.history: list[float] = []
        self.converged = False
        self._stride, self._longest = 1.0, 4.0
        #: Plain steps in a row, and E steps until the last leap is judged.
        self._plain = self._landing = 0

    def stride_after(self, objective: float) -> float | None:
        """Record the objective of an E step. None means that the run ends here."""
        history, landing, n_iter = self.history, self._landing, len(self.history)
        # A leap may leave the constraints, so its likelihood is not yet the run's.
        missed = landing == 1 and not objective >= history[-1]
        history.append(history[-1] if missed or landing == 2 else objective)
        self.converged = self._plain >= 2 and n_iter >= self.least and self._is_settled()
        if self.converged or n_iter == self.most:
            return None
        if missed:
            self._landing, self._longest = 0, max(2.0, self._stride / 4)
            return RETREAT
        self._landing, self._plain = (1, 0) if landing == 2 else (0, self._plain + 1)
        if not (self.accelerate and self._plain >= 3 and n_iter + 4 <= self.most):
            return STEP
        first, second, third = history[-3:]
        rate = math.sqrt(max(third - second, 0.0) / max(second - first, 1e-300))
        self._stride = min(self._longest, 1 / max(1 - rate, 1e-9))
        return self._stride if self._stride > 1.5 else STEP

    def leapt(self, valid: bool) -> None:
        """Record whether the leap gave valid parameters. If not, a plain step was taken instead."""
        if valid:
            self._landing, self._plain, self._longest = 2, 0, max(self._longest, 2 * self._stride)
        else:
            self._longest = max(2.0, self._stride / 2)

    def _is_settled(self) -> bool:
        """Whether the last gain, and all that the gains' decay promises (Aitken), are small."""
        (first, second, third), tolerance = self.history[-3:], self.tolerance
        # Just after a leap the gains understate what a slow direction still holds.
        if not tolerance or (self.accelerate and (third - second) * self._stride >= tolerance):
            return False
        # Under a spatial field the objective may also fall.
        earlier, gain = abs(second - first), abs(third - second)
        if not gain > 1e-3 * tolerance:
            return not earlier > tolerance
        return gain < earlier and gain * earlier / (earlier - gain) < tolerance
