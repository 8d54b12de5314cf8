"""Write api.md from the docstrings: `python docs/make_api.py`."""

import inspect
from pathlib import Path

import mixtura

PAGE = Path(__file__).with_name("api.md")
ORDER = ("Mixture", "MixtureClassifier", "MixtureImputer", "KMeans", "Hierarchy", "KMedoids")


def call(name, function):
    """The signature, without annotations."""
    signature = inspect.signature(function)
    plain = [p.replace(annotation=p.empty) for p in signature.parameters.values()]
    plain = [p for p in plain if p.name != "self"]
    return f"{name}{signature.replace(parameters=plain, return_annotation=signature.empty)}"


def member(name, value):
    summary, *rest = inspect.getdoc(value).split("\n\n")
    title = call(name, value) if callable(value) else name
    item = f"- `{title}`: {' '.join(summary.split())}"
    details = "\n\n".join(each for each in rest if ">>>" not in each)
    block = "".join(
        f"\n  {line}".rstrip() or "\n" for line in f"```text\n{details}\n```".split("\n")
    )
    return item + block if details else item


def section(name, described):
    """A member that an earlier class has described is only named."""
    value, items, repeated = getattr(mixtura, name), [], []
    for key, own in inspect.getmembers(value) if name in ORDER else ():
        function = own.fget if isinstance(own, property) else getattr(own, "func", own)
        function = inspect.unwrap(function) if callable(function) else function
        if (
            key[0] == "_"
            or key == "from_document"
            or not getattr(function, "__module__", "").startswith("mixtura")
        ):
            continue
        if function in described:
            repeated.append(f"`{key}`")
        elif inspect.getdoc(own):
            described.add(function)
            items.append(member(key, own))
    heading = name if name == "InputError" else call(name, value)
    parts = [f"## {name}", f"`{heading}`", f"```text\n{inspect.getdoc(value)}\n```"]
    parts += ["\n".join(items), f"As above: {', '.join(repeated)}." if repeated else ""]
    return "\n\n".join(filter(None, parts))


def reference():
    described, names = set(), [*ORDER, *(n for n in mixtura.__all__ if n not in ORDER)]
    intro = "# Python reference\n\n`python docs/make_api.py` writes this page from the docstrings."
    return "\n\n".join([intro, *(section(name, described) for name in names)]) + "\n"


if __name__ == "__main__":
    PAGE.write_text(reference(), encoding="utf-8")
