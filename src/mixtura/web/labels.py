"""What the pages call each field and its choices. Forms show these, and messages quote them."""

#: By field, which is named after its command-line option.
LABELS = {
    "sheet": "Sheet",
    "separator": "Separator",
    "decimal": "Decimal mark",
    "dates": "Date order",
    "header": "First row",
    "header_row": "Line of the column names",
    "missing": "Marks of a missing cell",
    "encoding": "Text encoding",
    "descriptor": "Descriptor in a zip",
    "clusters": "Number of clusters",
    "covariance": "Shape of the clusters",
    "criterion": "Criterion",
    "weight_kind": "Kind of row weights",
    "seed": "Random seed",
    "min_share": "Smallest share of a cluster",
    "column_weights": "Weight",
}
#: The heading above each column's own field.
USE = "Use"
#: A blank leaves the option out.
CHOICES = {
    "separator": {
        "": "Automatic",
        ",": "Comma",
        ";": "Semicolon",
        "tab": "Tab",
        "|": "Bar",
        " ": "Space",
    },
    "decimal": {"": "Automatic", ".": "Point: 1,234.5", ",": "Comma: 1.234,5"},
    "dates": {"": "Automatic", "dmy": "Day first", "mdy": "Month first", "ymd": "Year first"},
    "header": {"": "Automatic", "yes": "Column names", "no": "Data"},
    "descriptor": {"": "Follow it", "no": "Ignore it"},
    "covariance": {
        "": "Automatic",
        "spherical": "Round",
        "diag": "Independent columns",
        "tied": "Correlated, alike in all clusters",
        "full": "Correlated, each in its own way",
        "factor": "A few factors behind many columns",
    },
    "weight_kind": {"": "Automatic", "frequency": "Counts of rows", "sampling": "Sampling weights"},
    "criterion": {
        "": "Automatic",
        "icl": "ICL: distinct groups",
        "bic": "BIC: allows overlap",
        "aic": "AIC",
    },
}
_HYPHENATED = {"lognormal": "Log-normal", "zero_inflated": "Zero-inflated"}


def family_name(family: str) -> str:
    return _HYPHENATED.get(family, family.replace("_", " ").capitalize())
