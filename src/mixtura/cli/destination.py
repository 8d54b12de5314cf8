"""The folder that a command writes into.

Nothing in it is deleted, and only mixtura's own untouched output is overwritten. Stale results, and
whatever else is in the way, move to a subfolder.
"""

import os
import re
import stat
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from mixtura.analysis.rules import RULE_FILES
from mixtura.cli.console import say
from mixtura.cli.fit_options import INTERVALS_FILE
from mixtura.cli.moves import Moves, moving
from mixtura.compute.threads import thread_count, thread_map
from mixtura.errors import InputError
from mixtura.report.files import FilePath, staged
from mixtura.report.manifest import MANIFEST, Entry, digest, read_manifest, write_manifest
from mixtura.report.results import read_summary
from mixtura.report.row_files import IMPUTATION_FILES, QUALITY_FILES, SUBJECTS_FILE
from mixtura.report.spreadsheet import WORKBOOK
from mixtura.report.study import STUDY_FILES
from mixtura.table import streams

ROW_FILES = ("clusters.csv", "clustered.csv", "summary.json")
FIT_FILES = (*ROW_FILES, "model.json")
_DRAWS = r"imputed_\d+\.csv"
#: Patterns for the results that a command outdates, whether or not it writes them again.
OF_IMPUTATION = (*map(re.escape, IMPUTATION_FILES + QUALITY_FILES), _DRAWS)
_OPTIONAL_FILES = (
    *("alternatives.csv", "report.html", "output.RData", "tree.nwk", "dendrogram.png"),
    *(*STUDY_FILES, INTERVALS_FILE, *RULE_FILES, WORKBOOK, SUBJECTS_FILE),
)
OF_ROWS = (*map(re.escape, (*ROW_FILES, *_OPTIONAL_FILES)), *OF_IMPUTATION)
OF_A_FIT = (*OF_ROWS, r"model\.json")


class Destination:
    """A folder of results. Create it before reading, so that it can recognise piped inputs."""

    def __init__(
        self,
        folder: Path,
        inputs: Iterable[FilePath | None],
        outdates: Sequence[str] = OF_A_FIT,
        jobs: int | None = None,
    ) -> None:
        self.folder, self._outdates, self._threads = folder, outdates, thread_count(jobs)
        self.inputs = [Path(path) for path in inputs if path and path != "-"]
        self._piped_digests = streams.watch()
        self._notes: list[str] = []

    def check(self, names: Iterable[str]) -> None:
        """Refuse, before any long work, a folder that cannot take these files."""
        upwards = self.folder, *self.folder.absolute().parents
        nearest = next(path for path in upwards if os.path.lexists(path))
        if not nearest.is_dir() or not os.access(nearest, os.W_OK):
            raise InputError(
                f"{nearest} is not a folder that can be written to. Choose another with -o."
            )
        protected = _identities(self.inputs)
        for target in (self.folder / name for name in names):
            if _identity(target) in protected:
                raise InputError(
                    f"{target} {'holds' if target.is_dir() else 'is'} an input, and a result "
                    "would overwrite it. Choose another folder with -o."
                )

    def results(self) -> dict[str, Entry]:
        """The manifest entry of each result file in the folder, whether edited since or not."""
        recorded = read_manifest(self.folder / MANIFEST) or {}
        # Results downloaded from the service have no manifest, and are recognised by name.
        by_name = "summary.json" not in recorded and read_summary(self.folder) is not None
        return {
            path.name: recorded.get(path.name, Entry())
            for path in sorted(self.folder.iterdir())
            if (path.name in recorded and path.name != MANIFEST)
            or (by_name and _matches(path.name, OF_A_FIT))
        }

    @contextmanager
    def staged(self, rewriting: dict[str, Entry] | None = None) -> Iterator[Path]:
        """A scratch folder, whose files become the results once all are written.

        If the new files are made from those they replace, pass `results()` as `rewriting`.
        """
        with staged(self.folder) as stage:
            yield stage
            files = sorted(stage.iterdir())
            hashes = thread_map(digest, files, self._threads)
            digests = {file.name: sha256 for file, sha256 in zip(files, hashes, strict=True)}
            self.check(digests)
            with moving(self.folder) as moves:
                entries = self.results()
                if rewriting not in (None, entries):
                    raise InputError(f"Another run has just written in {self.folder}. Try again.")
                self._retire([name for name in entries if name not in digests], entries, moves)
                for name, sha256 in digests.items():
                    entries[name] = self._make_way(
                        name, sha256, entries.get(name, Entry()), moves, rewriting is not None
                    )
                    moves.move(stage / name, self.folder / name)
                _record(entries, stage, moves)
                self._notes = self._closing_notes(digests, moves)

    def conclude(self) -> None:
        say()
        for note in self._notes:
            say(note)

    def _retire(self, unwritten: Iterable[str], entries: dict[str, Entry], moves: Moves) -> None:
        """Move stale results aside. One that is an input stays, and counts as the user's."""
        protected = _identities(self.inputs)
        for name in unwritten:
            path = self.folder / name
            piped = self._piped_digests and digest(path) in self._piped_digests
            if piped or _identity(path) in protected:
                entries[name] = Entry()
            elif _matches(name, self._outdates):
                moves.shelve(path)
                del entries[name]

    def _make_way(
        self, name: str, sha256: str | None, old: Entry, moves: Moves, rewriting: bool
    ) -> Entry:
        """Clear the place of a new file with this digest, and return the file's entry."""
        if not os.path.lexists(self.folder / name):
            return Entry(sha256)
        # The old file is moved away first, so that nobody can change it while it is checked.
        file = moves.move(self.folder / name, moves.held / name)
        # To make a file read-only is to ask that it be kept.
        found = digest(file) if file.lstat().st_mode & stat.S_IWUSR else None
        untouched = found and found == old.sha256 and found not in self._piped_digests
        if untouched and (rewriting or not old.holds_edits):
            return old._replace(sha256=sha256)
        if found == sha256:
            return Entry()  # The user's bytes stay where they were, and need no copy.
        moves.shelve(file)
        return Entry(sha256, holds_edits=rewriting)

    def _closing_notes(self, written: Iterable[str], moves: Moves) -> list[str]:
        notes = [f"Wrote {_listing(written)} in {self.folder}"]
        if moves.shelf:
            notes.append(f"Moved the earlier {_listing(moves.shelved)} to {moves.shelf}")
        present = {path.name for path in self.folder.iterdir()}.difference(written)
        if others := [name for name in present if _matches(name, self._outdates)]:
            notes.append(f"Also there, but not from this run: {_listing(others)}")
        return notes


def _record(entries: dict[str, Entry], stage: Path, moves: Moves) -> None:
    """Write the manifest. It comes last, so that a crash never marks an edited file untouched."""
    manifest = moves.folder / MANIFEST
    if read_manifest(manifest) is not None:
        moves.move(manifest, moves.held / MANIFEST)
    elif os.path.lexists(manifest):
        moves.shelve(manifest)
    write_manifest(stage / MANIFEST, entries)
    moves.move(stage / MANIFEST, manifest)


def _identity(path: FilePath) -> tuple[int, int] | None:
    """A file's device and inode, which its hard and symbolic links share. None if it is absent."""
    try:
        status = Path(path).stat()
    except OSError, ValueError:
        return None
    return status.st_dev, status.st_ino


def _identities(inputs: Iterable[Path]) -> set[tuple[int, int]]:
    """The identities of these files, with or without ~ expanded, and of the folders above them."""
    paths = {form for path in inputs for form in (path, Path(os.path.expanduser(path)))}  # noqa: PTH111
    folders = {*path.resolve().parents for path in paths if _identity(path)}
    return set(filter(None, map(_identity, paths | folders)))


def _matches(name: str, patterns: Iterable[str]) -> bool:
    return any(re.fullmatch(pattern, name) for pattern in patterns)


def _listing(names: Iterable[str]) -> str:
    names = sorted(names, key=lambda name: (bool(re.fullmatch(_DRAWS, name)) and len(name), name))
    if len(draws := [name for name in names if re.fullmatch(_DRAWS, name)]) > 2:
        names[-len(draws) :] = [f"{draws[0]} to {draws[-1]}"]
    return ", ".join(names)
