"""Figures, the report and the notebook view of a fitted estimator."""

from collections.abc import Callable
from html import escape
from os import PathLike
from pathlib import Path
from typing import Any

from mixtura.analysis.explanation import Explanation, explain
from mixtura.analysis.rules import Rules, find_rules
from mixtura.columns.roles import column_names
from mixtura.errors import InputError, require_choice
from mixtura.estimators.base import ModelEstimator
from mixtura.report.files import FilePath, write_text
from mixtura.report.finding import headline
from mixtura.spec.checks import seed
from mixtura.table import printable
lazy from mixtura.analysis.synthetic import Truth
lazy from mixtura.report import figures
lazy from mixtura.report.markup import notebook_view
lazy from mixtura.report.page import render
lazy from mixtura.report.plane import Plane, numeric_columns
lazy from mixtura.report.results import Assignment
lazy from mixtura.report.scene import Scene
lazy from mixtura.report.stages import Stages
lazy from mixtura.report.study import Study


class Display(ModelEstimator):
    """Shows a model by the rows of its fit, or by any table `X` that has its columns."""

    def plot(
        self, kind: str = "clusters", X: Any = None, *, columns: Any = None, ax: Any = None
    ) -> Any:
        """Draw a figure.

        Parameters
        ----------
        kind : str
            "clusters", "columns", "importance", "profile", "similarity", "column_similarity",
            "imputed", "items", "alternatives", "criterion" or "convergence".
        X : table, default: the rows of the fit
        columns : column or several, default: the most telling
            For "clusters", two numeric columns to use in place of the discriminant projection.
        ax : Axes, default: a new figure
            "columns" and "imputed" take an array of axes, one for each column.

        Returns
        -------
        The axes, or an array of them. `ax.figure.savefig("clusters.svg")` saves the figure.

        Examples
        --------
        >>> from mixtura import Mixture, make_mixture
        >>> X, labels, truth = make_mixture(200)
        >>> Mixture(3).fit(X).plot("clusters").get_xlabel()
        'x0'
        """
        kind = require_choice("kind of figure", kind, figures.KINDS)
        if columns is not None and kind in (*figures.OF_SEARCH, "similarity", "alternatives"):
            raise InputError(f'The figure "{kind}" shows no columns. Leave that argument out.')
        if kind in figures.OF_SEARCH:
            return figures.show(figures.search_panels(kind, self._fitted.summary), ax, False)
        scene = self._scene(X)
        names = scene.columns(columns)
        return figures.show(figures.row_panels(kind, scene, names), ax, bool(names))

    def rules(self, X: Any = None) -> Rules:
        """At most 16 plain rules that imitate the model, found on `X` or the rows of the fit.

        The result has them as `.text` and `.sql`, and their `.agreement` with it on held-out rows.
        """
        fitted, reading = self._fitted, self._read_and_warn(X)
        posterior = reading.posterior()
        explanation = explain(fitted, reading, posterior)
        return find_rules(fitted, reading, posterior.argmax(axis=1), explanation)

    def stages(
        self,
        X: Any = None,
        *,
        columns: Any = None,
        truth: Truth | None = None,
        random_state: Any = 0,
    ) -> Stages:
        """Run the algorithm again from a random start, and keep each stage.

        Parameters
        ----------
        X : table, default: the rows of the fit
        columns : two numeric columns, default: the two most telling
        truth : from `make_mixture`; its ellipses are drawn filled
        random_state : decides the start

        Returns
        -------
        `Stages`, with `panels()`, `draw(iteration, ax)` and `save("run.gif")`. In a notebook it
        shows as the animation.
        """
        scene = self._scene(X)
        numeric = numeric_columns(scene)
        telling = [name for name in scene.ranked if name in numeric][:2]
        names = scene.columns(columns) or sorted(telling, key=numeric.index)
        return Stages.of(scene, Plane.of(scene, names), truth, seed(random_state))

    def report(self, path: FilePath | None = None, X: Any = None, *, compare: Any = None) -> str:
        """The report as one self-contained HTML page, which is also written to `path` if given.

        `compare` names columns of the fitted table, kept out of the fit, to show on the cards.
        """

        def page() -> str:
            if X is not None and compare is not None:
                raise InputError("compare describes the rows of the fit. Leave out X, or compare.")
            scene = self._scene(X)
            fitted, rows = scene.fitted, scene.assignment
            study = Study.of(fitted, rows, column_names(scene.table, compare))
            filled = None if scene.table.arranged else scene.imputation
            return render(fitted, rows, scene.explanation, imputation=filled, study=study)

        return Page.made(page, path)

    def _scene(self, X: Any) -> Scene:
        return Scene(self._fitted, Assignment.of(self._fitted, self._read(X)))

    def _html_repr(self) -> str:
        """scikit-learn asks this for its notebook view."""
        if not hasattr(self, "fitted_"):
            return super()._html_repr()
        return notebook_view(self._fitted, self._explanation())

    def _explanation(self) -> Explanation | None:
        if self._fitted.training and self._fitted.model.n_clusters > 1:
            return self._scene(None).explanation
        return None

    def __str__(self) -> str:
        if not hasattr(self, "fitted_"):
            return repr(self)
        fitted = self._fitted
        shares = zip(fitted.cluster_names[:12], fitted.model.proportions, strict=False)
        sizes = ", ".join(f"{printable(str(name))} ({share:.0%})" for name, share in shares)
        opening = f"{type(self).__name__}: {headline(fitted, fitted.summary.n_rows)}"
        return f"{opening}\n{self._explanation() or f'Clusters: {sizes}'}"

    def _repr_pretty_(self, printer: Any, cycle: bool) -> None:
        printer.text(str(self))


class Page(str):
    """HTML text that a notebook shows as a page, and a prompt does not print in full."""

    __slots__ = ()

    @classmethod
    def made(cls, html: Callable[[], str], path: FilePath | None) -> Page:
        # A table given in place of the path must not be overwritten.
        named = isinstance(path, str | PathLike) and Path(path).suffix.lower() in (".html", ".htm")
        if path is not None and not named:
            raise InputError("The report's path must end in .html. To describe a table, pass X=.")
        page = cls(html())
        if path is not None:
            write_text(path, page)
        return page

    def __repr__(self) -> str:
        return f"<HTML report of {len(self):,} characters>"

    def _repr_html_(self) -> str:
        style = "width: 100%; height: 40em; border: 0"
        return f'<iframe title="Report" sandbox style="{style}" srcdoc="{escape(self)}"></iframe>'
