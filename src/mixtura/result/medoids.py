"""What k-medoids keeps of a fit in order to place new rows, and its `model.json`."""

from dataclasses import asdict, dataclass, replace
from typing import Any, Self

import numpy as np

from mixtura.arrays import Floats, Ints
from mixtura.columns.distances import Measured
from mixtura.columns.schema import Schema
from mixtura.distance.medoids import nearest_medoids
from mixtura.distance.metrics import FORMULAS, Metric
from mixtura.distance.spaces import Points
from mixtura.records import checked_record
from mixtura.result import storage
from mixtura.result.fitted import Result
from mixtura.table import Table, as_table

METHOD = "kmedoids"


@dataclass(frozen=True)
class MedoidModel:
    schema: Schema
    metric: Metric
    #: The medoids as the metric's points, (d, K).
    medoids: Floats
    identifiers: list[str]
    #: None until the clusters are given names.
    cluster_names: list[Any] | None = None

    @classmethod
    def of(cls, measured: Measured, rows: Ints) -> Self | None:
        """None for supplied distances, which do not say how to measure a new row."""
        if measured.metric is None or not isinstance(measured.space, Points):
            return None
        medoids = measured.space.take(rows).columns
        return cls(measured.schema, measured.metric, medoids, measured.identifiers)

    def align(self, data: Any, owner: str = "the model") -> Table:
        return self.schema.align(as_table(data, rules=self.schema.rules), owner)

    def nearest(self, table: Table, threads: int) -> tuple[Ints, Floats]:
        """For the rows of an aligned table, the nearest medoid and the distance to it."""
        medoids = Points(self.medoids, self.metric.formula)
        return nearest_medoids(self.metric.points(table, threads), medoids)

    def named(self, labels: Ints) -> Any:
        return np.array(self.cluster_names, dtype=str)[labels] if self.cluster_names else labels

    def to_document(self) -> dict[str, Any]:
        medoids = [[None if x != x else x for x in row] for row in self.medoids.T.tolist()]
        return storage.envelope(METHOD, asdict(self) | {"medoids": medoids})

    @classmethod
    def from_document(cls, document: dict[str, Any]) -> Self:
        """Kernels check no bounds, so every shape is checked here."""
        schema = checked_record(Schema, document["schema"])
        metric = _checked_metric(checked_record(Metric, document["metric"]), schema.used)
        medoids = np.array(document["medoids"], dtype=float)
        width = len(metric.whitening or metric.columns)
        storage.require(medoids.shape[1:] == (width,), "the medoids do not fit the metric")
        missing = np.isnan(medoids) & (metric.name in ("gower", "hamming"))
        storage.require((np.isfinite(medoids) | missing).all(), "a medoid is not finite")
        identifiers = list(map(str, document["identifiers"]))
        names = document.get("cluster_names")
        storage.require(names is None or len(names) == len(medoids), "the clusters do not add up")
        return cls(schema, metric, np.ascontiguousarray(medoids.T), identifiers, names)


def open_any(document: dict[str, Any]) -> MedoidModel | Result:
    """The model in a `model.json`, whichever method wrote it."""
    build = MedoidModel.from_document if document["method"] == METHOD else storage.from_document
    return build(document)


def _checked_metric(metric: Metric, used: list[str]) -> Metric:
    storage.require(metric.name in FORMULAS, f"the metric {metric.name} is unknown")
    storage.require(used and sorted(metric.columns) == sorted(used), "the columns do not add up")
    scales = np.array([*metric.scales.values(), (0, metric.power)], dtype=float)
    storage.require(np.isfinite(scales).all() and scales[:, 1].min() > 0, "a scale is impossible")
    if metric.whitening is not None:
        whitening = np.array(metric.whitening, dtype=float)
        sound = whitening.shape[1:] == (len(used),) and np.isfinite(whitening).all()
        storage.require(sound, "the whitening is wrong")
    # JSON's objects have no order, so the columns take theirs from the schema.
    numeric = {name: metric.scales[name] for name in used if name in metric.scales}
    categorical = {name: metric.levels[name] for name in used if name in metric.levels}
    return replace(metric, scales=numeric, levels=categorical)
