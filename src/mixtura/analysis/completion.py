"""What every front adds to a fit before it shows it."""

from dataclasses import replace

from mixtura.analysis.coefficients import with_errors
from mixtura.analysis.fit_table import unidentified
from mixtura.analysis.slopes import with_slope_errors
from mixtura.result.fitted import Result


def completed(fitted: Result, threads: int) -> Result:
    """Add the errors of any coefficients, and the notices that depend on the count."""
    notices = [notice for notice in fitted.summary.notices if notice.kind != "unidentified"]
    summary = replace(fitted.summary, notices=notices + unidentified(fitted))
    return with_slope_errors(with_errors(replace(fitted, summary=summary), threads))
