"""Rubin's rules, which turn the analyses of several drawn tables into one."""

from typing import Any

import numpy as np
import polars as pl
from scipy.special import stdtr, stdtrit

from mixtura.analysis.imputation import checked_level
from mixtura.errors import InputError


def pool(estimates: Any, variances: Any, df: float = np.inf, level: float = 0.95) -> pl.DataFrame:
    """Pool the estimates from m multiply imputed tables.

    Parameters
    ----------
    estimates : (m,) or (m, p)
        One from each table; a list of pandas series keeps the terms' names.
    variances : the same shape, or (m, p, p)
        Their squared standard errors, or their covariance matrices.
    df : float
        The residual degrees of freedom that a complete table would have, for Barnard and Rubin's
        (1999) correction in small samples.
    level : float
        Of the intervals.

    Returns
    -------
    A polars frame with a line for each term: term, estimate, se, df, lower, upper, p_value (of
    zero), and fmi, the fraction of missing information.

    Examples
    --------
    >>> import mixtura
    >>> pooled = mixtura.pool([1.0, 2.0, 3.0], [1.0, 1.0, 1.0])
    >>> pooled["estimate"].item(), round(pooled["se"].item(), 3), round(pooled["df"].item(), 3)
    (2.0, 1.528, 6.125)
    """
    values, squares = _checked(estimates, variances)
    if not df > 0:
        raise InputError(f"df must be positive, and {df} is not.")
    m, estimate = len(values), values.mean(axis=0)
    between = (1 + 1 / m) * values.var(axis=0, ddof=1)
    total = squares.mean(axis=0) + between
    with np.errstate(divide="ignore", invalid="ignore"):
        share = np.nan_to_num(between / total)
        observed = (df + 1) / (df + 3) * df * (1 - share) if np.isfinite(df) else np.inf
        freedom = 1 / (share**2 / (m - 1) + 1 / observed)
        p_value = 2 * stdtr(freedom, -np.abs(estimate) / np.sqrt(total))
    reach = stdtrit(freedom, (1 + checked_level(level)) / 2) * np.sqrt(total)
    first = estimates.iloc[0] if hasattr(estimates, "iloc") else estimates[0]
    terms = first.keys() if hasattr(first, "keys") else range(len(estimate))
    return pl.DataFrame(
        {
            "term": list(map(str, terms)),
            "estimate": estimate,
            "se": np.sqrt(total),
            "df": freedom,
            "lower": estimate - reach,
            "upper": estimate + reach,
            "p_value": p_value,
            "fmi": share + (1 - share) * 2 / (freedom + 3),
        }
    )


def _checked(estimates: Any, variances: Any) -> tuple[Any, Any]:
    """Both as (m, p)."""
    try:
        values, squares = np.array(estimates, dtype=float), np.array(variances, dtype=float)
    except TypeError, ValueError:
        raise InputError("Give numbers, and as many for each table.") from None
    if values.ndim not in (1, 2) or len(values) < 2:
        raise InputError("Pooling needs the estimates from two tables or more, a row for each.")
    if values.ndim == 2 and squares.shape == (*values.shape, values.shape[1]):
        squares = squares.diagonal(axis1=1, axis2=2)
    if squares.shape != values.shape:
        shapes = f"The estimates have shape {values.shape}, and the variances {squares.shape}."
        raise InputError(f"{shapes} Give a variance for each estimate.")
    if not (np.isfinite(values + squares).all() and (squares >= 0).all()):
        raise InputError("Estimates and variances must be finite, and no variance negative.")
    return values.reshape(len(values), -1), squares.reshape(len(values), -1)
