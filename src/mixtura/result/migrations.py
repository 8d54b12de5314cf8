"""From each earlier format of `model.json` to the next."""

from collections.abc import Callable
from itertools import compress
from typing import Any

import numpy as np

from mixtura.findings import Finding
from mixtura.spec.checks import several

Document = dict[str, Any]

#: Format 1 kept only the sentence for a column that was left out. These tie it to other columns.
_KINDS = {
    "constant": "constant",
    "redundant: the levels": "recoding",
    "redundant": "combination",
    "the known classes": "classes",
}


def _from_1(document: Document) -> Document:
    if document["method"] == "kmedoids":
        return document
    summary, names = document["summary"], document["cluster_names"]
    chain = several(
        summary["options"].get("algorithm", "cem" if "inertia" in summary["details"] else "em")
    )
    summary["algorithms"] = [name.strip().lower().replace("lloyd", "cem") for name in chain]
    # The default was ICL, and options hold only what differs from the default.
    if document["method"] == "mixture":
        summary["options"]["criterion"] = summary["criterion"]
    summary["notices"] = [Finding.of("stored", text).record() for text in summary["notices"]]
    for name, text in summary["left_out"].items():
        kind = next((kind for start, kind in _KINDS.items() if text.startswith(start)), "stored")
        others = tuple(each for each in document["schema"]["names"] if f'"{each}"' in text)
        summary["left_out"][name] = Finding.of(kind, text, column=name, others=others).record()
    columns, domains = {column["name"]: column for column in document["columns"]}, {}
    for name, rule in document["schema"]["rules"].items():
        whole, signed = (
            rule.get("whole") or rule.get("form") == "date",
            columns[name].pop("signed", True),
        )
        domains[name] = [0 if whole and not signed else None, None, 0 if whole else None]
    document["schema"]["domains"] = domains
    # A classifier's components each bore the name of their class.
    distinct = list(dict.fromkeys(names))
    return document | {
        "cluster_names": distinct,
        "clusters": [distinct.index(name) for name in names],
        "blocks": [part for block in document["blocks"] for part in _unpooled(block, columns)],
        "constraints": document["constraints"]
        | {"tails": None, "shrink": False, "floor": 0.0, "trait": False},
        "covariates": None,
        "exclusions": [],
        "alternatives": [],
        "reference": None,
    }


def _unpooled(block: Document, columns: dict[str, Document]) -> list[Document]:
    """Categorical columns with shared probabilities stood in one block with the others."""
    names = block["columns"]
    pooled = np.array([columns[name].get("pooled", False) for name in names])
    if not pooled.any():
        return [block]
    lengths = [len(columns[name]["levels"]) for name in names]
    table = np.array(block["parameters"]["probabilities"])
    return [
        {
            "columns": list(compress(names, own)),
            "parameters": {"probabilities": table[:, own.repeat(lengths)]},
        }
        for own in (~pooled, pooled)
        if own.any()
    ]


def _from_2(document: Document) -> Document:
    """A vote chose the count. Its shares stand for support, and the winner's for agreement."""
    if choice := document.get("summary", {}).get("choice"):
        votes = {str(each["n_clusters"]): each["votes"] for each in choice["votes"]}
        own, total = str(choice["n_clusters"]), sum(votes.values())
        support = {own: 0.0} | {k: n / total for k, n in votes.items()} if total else {own: 1.0}
        no_groups = float(choice["basis"] in ("none", "cloud"))
        choice |= {"support": support, "no_groups": no_groups, "agreement": support[own]}
    return document


#: The first is from format 1.
MIGRATIONS: list[Callable[[Document], Document]] = [_from_1, _from_2]
