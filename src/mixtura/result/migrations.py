"""From each earlier format of `model.json` to the next."""

from collections.abc import Callable
from itertools import compress
from typing import Any

import numpy as np

from mixtura.findings import Finding
from mixtura.spec.checks import several

type Document = dict[str, Any]

#: Format 1 kept only a sentence on why a column was left out. Its opening words give the kind.
_KINDS = {
    "constant": "constant",
    "redundant: the levels": "recoding",
    "redundant": "combination",
    "the known classes": "classes",
}


def _from_1(document: Document) -> Document:
    summary, names = document["summary"], document["cluster_names"]
    default = "cem" if "inertia" in summary["details"] else "em"
    chain = several(summary["options"].get("algorithm", default))
    summary["algorithms"] = [name.strip().lower().replace("lloyd", "cem") for name in chain]
    # The default was ICL, and options hold only what differs from the default.
    if document["method"] == "mixture":
        summary["options"]["criterion"] = summary["criterion"]
    summary["notices"] = [Finding.of("stored", text).record() for text in summary["notices"]]
    for name, text in summary["left_out"].items():
        kind = next((kind for start, kind in _KINDS.items() if text.startswith(start)), "stored")
        others = tuple(other for other in document["schema"]["names"] if f'"{other}"' in text)
        summary["left_out"][name] = Finding.of(kind, text, column=name, others=others).record()
    columns, domains = {column["name"]: column for column in document["columns"]}, {}
    for name, rule in document["schema"]["rules"].items():
        whole = rule.get("whole") or rule.get("form") == "date"
        signed = columns[name].pop("signed", True)
        domains[name] = [0 if whole and not signed else None, None, 0 if whole else None]
    document["schema"]["domains"] = domains
    # A classifier's components each bore the name of their class.
    distinct = list(dict.fromkeys(names))
    return document | {
        "cluster_names": distinct,
        "clusters": [distinct.index(name) for name in names],
        "blocks": [*_unpooled(block, columns) for block in document["blocks"]],
        "constraints": document["constraints"]
        | {"tails": None, "shrink": False, "floor": 0.0, "trait": False},
        "covariates": None,
        "exclusions": [],
        "alternatives": [],
        "reference": None,
    }


def _unpooled(block: Document, columns: dict[str, Document]) -> list[Document]:
    """Split off a block's pooled categorical columns, which format 1 kept with the others."""
    names = block["columns"]
    pooled = np.array([columns[name].get("pooled", False) for name in names])
    if not pooled.any():
        return [block]
    lengths = [len(columns[name]["levels"]) for name in names]
    table = np.array(block["parameters"]["probabilities"])
    return [
        {
            "columns": list(compress(names, chosen)),
            "parameters": {"probabilities": table[:, chosen.repeat(lengths)]},
        }
        for chosen in (~pooled, pooled)
        if chosen.any()
    ]


def _from_2(document: Document) -> Document:
    # A vote chose the count. Its shares stand for support, and the winner's for agreement.
    if choice := document["summary"].get("choice"):
        votes = {str(tally["n_clusters"]): tally["votes"] for tally in choice["votes"]}
        winner, total = str(choice["n_clusters"]), sum(votes.values())
        shares = {count: n / total for count, n in votes.items()} if total else {winner: 1.0}
        support = {winner: 0.0} | shares
        no_groups = float(choice["basis"] in ("none", "cloud"))
        choice |= {"support": support, "no_groups": no_groups, "agreement": support[winner]}
    for exclusion in document["exclusions"]:
        if "model" in exclusion:
            exclusion.setdefault("least", 0.0)
    # A level that the fit never saw scored as a missing cell does.
    return {"unseen_probability": 1.0, "ensemble": None} | document


#: The first is from format 1. They apply to mixtures: the file of k-medoids has never changed.
MIGRATIONS: list[Callable[[Document], Document]] = [_from_1, _from_2]
