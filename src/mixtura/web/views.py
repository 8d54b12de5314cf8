"""The pages of runs. Signing in is required everywhere, and only `_users_run` finds a run."""

from collections.abc import Callable, Sequence
from functools import wraps
from itertools import zip_longest
from pathlib import Path, PurePath
from typing import Any
from uuid import UUID

from django.contrib import messages
from django.core.paginator import Paginator
from django.db import transaction
from django.http import FileResponse, Http404, HttpRequest, HttpResponse, JsonResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.template.loader import render_to_string
from django.utils.text import slugify
from django.views.decorators.http import require_safe

from mixtura.web import job, pairs, runs
from mixtura.web.forms import Choices, UploadForm
from mixtura.web.models import EDITABLE, Run, State

_RUNS_A_PAGE = 25
#: The buttons among the columns, after which the page returns to that section.
_STAYING = {"turn", "find", "set_all"}
_REPORT = "report.html"
# The sandbox gives the report an origin of its own, with no scripts and no cookies.
_REPORT_POLICY = (
    "sandbox allow-downloads; default-src 'none'; style-src 'unsafe-inline'; img-src data:; "
    "frame-ancestors 'none'"
)
_OUTDATED = (
    "This run was changed in another tab, so nothing was done yet. These are the choices of this "
    "tab: press the button again to go on with them, or open the run anew to see the others."
)
_FILE_CONTENTS = {
    "clustered.csv": "Your table with each row's cluster, for a spreadsheet",
    "alternatives.csv": "Each row's cluster at other numbers of clusters",
    "fit_table.csv": "The fit at each number of clusters",
    "coefficients.csv": "What predicts membership",
    "comparisons.csv": "The compared columns by cluster",
    "clusters.csv": "Each row's cluster, and how sure that is",
    "imputed.csv": "The table with its incomplete cells filled",
    "imputations.csv": "Each filled cell, with its interval",
    "model.json": "The model, for mixtura predict",
    "output.RData": "The results for R's load()",
    "report.html": "The report, as one file to send",
    "results.xlsx": "The rows, profiles and comparisons, as a workbook",
    "rules.sql": "The rules as a query, for a database",
    "rules.txt": "A few plain conditions that assign a row",
    "slopes.csv": "Each cluster's slopes, with their intervals",
    "subjects.csv": "Each subject's cluster",
    "summary.json": "Parameters, criteria and candidates",
}


def _users_run(request: HttpRequest, run_id: UUID, **conditions: Any) -> Run:
    """The signed-in user's run. Another user's gives the same 404 as one that does not exist."""
    return get_object_or_404(Run, id=run_id, owner=request.user, **conditions)


def _button(view: Callable[[HttpRequest, Run], HttpResponse | None]) -> Callable[..., HttpResponse]:
    """Call `view` with the user's run on a POST. Unless it gives a response, show the run next.

    A GET only shows the run: signing in again ends in one, at the button's address.
    """

    @wraps(view)
    def pressed(request: HttpRequest, run_id: UUID) -> HttpResponse:
        run = _users_run(request, run_id)
        try:
            if request.method != "POST":
                raise runs.Refused("Nothing was done: your sign-in may have ended. Try it again.")
            if response := view(request, run):
                return response
        except runs.Refused as refusal:
            messages.error(request, str(refusal))
        return redirect(run)

    return pressed


def _upload(request: HttpRequest, model_of: Run | None = None) -> Run | UploadForm:
    """The new run, or else the form to show."""
    if request.method != "POST":
        return UploadForm()
    form = UploadForm(request.POST, request.FILES)
    if form.is_valid():
        try:
            cleaned = form.cleaned_data
            return runs.upload(request.user, cleaned["file"], cleaned["token"], model_of)
        except runs.Refused as refusal:
            form.add_error("file", str(refusal))
    return form


def home(request: HttpRequest) -> HttpResponse:
    outcome = _upload(request)
    if isinstance(outcome, Run):
        return redirect(outcome)
    owned = Run.objects.filter(owner=request.user).order_by("-created").defer("columns")
    context = {
        "form": outcome,
        "page": Paginator(owned, _RUNS_A_PAGE).get_page(request.GET.get("page")),
        "stored": runs.stored_bytes(request.user),
    }
    return render(request, "runs.html", context)


@require_safe
def show(request: HttpRequest, run_id: UUID) -> HttpResponse:
    run = _users_run(request, run_id)
    if run.active:
        return render(request, "progress.html", {"run": run, "status": _status(run)})
    if run.state == State.DONE:
        return _results(request, run, UploadForm())
    return _choices(request, run, Choices(run, request.GET), UploadForm())


def _choices(request: HttpRequest, run: Run, choices: Choices, form: UploadForm) -> HttpResponse:
    return render(request, "choices.html", {"run": run, "choices": choices, "form": form})


def _results(
    request: HttpRequest, run: Run, form: UploadForm, typed: Sequence[str] = ()
) -> HttpResponse:
    """`typed` are names for the clusters that were refused."""
    found = run.result_files()
    files = [
        {"name": name, "size": path.stat().st_size, "content": _FILE_CONTENTS.get(name, "")}
        for name, path in found.items()
    ]
    context = {"run": run, "files": files, "has_report": _REPORT in found, "form": form}
    context["namings"] = list(zip_longest((run.overview or {})["clusters"], typed, fillvalue=""))
    context["refused"] = bool(typed)
    others = Run.objects.filter(owner=run.owner, state=State.DONE).exclude(id=run.id)
    context["others"] = others.order_by("-created").defer("columns")[: 2 * _RUNS_A_PAGE]
    return render(request, "results.html", context)


@_button
@transaction.atomic
def choose(request: HttpRequest, run: Run) -> HttpResponse:
    """Store the choices, then turn the page, read the file again or start.

    The page's script sends "keep" after each change. A new way of reading waits for its button.
    """
    run.refresh_from_db()
    posted = request.POST
    choices = Choices(run, posted, posted)
    chosen = choices.chosen(with_reading="keep" not in posted and choices.is_valid())
    outdated = posted.get("revision") != run.revision
    if run.state not in EDITABLE:
        if any(getattr(run, name) != value for name, value in chosen.items()):
            messages.error(request, "This run was started in another tab, without these choices.")
        return HttpResponse(status=409) if "keep" in posted else redirect(run)
    if outdated and "keep" in posted:
        return HttpResponse(status=409)
    if outdated:
        messages.error(request, _OUTDATED)
        return _choices(request, run, choices, UploadForm())
    runs.choose(run, **chosen)
    if "keep" in posted:
        shown = {row["field"]: row["in_use"] for row in choices.rows()}
        return JsonResponse({"revision": run.revision, "count": len(run.in_use), "rows": shown})
    if not choices.is_valid():
        messages.error(request, "Correct the marked field. Your other choices are kept.")
        return _choices(request, run, choices, UploadForm())
    try:
        _act(request, run, choices)
    except runs.Refused as refusal:
        messages.error(request, str(refusal))
    page, search = posted.get("turn"), None
    if "find" in posted:
        page, search = 1, posted.get("sought", "").strip()
    return redirect(choices.address(page, search) + "#columns" * bool(_STAYING & posted.keys()))


def _act(request: HttpRequest, run: Run, choices: Choices) -> None:
    if not run.applies and (not run.found_columns or "read" in request.POST):
        runs.submit(run, State.READING)
        if "start" in request.POST:
            messages.info(request, "The file is read again first. Check its columns, then start.")
    elif not _STAYING & request.POST.keys():
        if obstacle := choices.obstacle():
            raise runs.Refused(obstacle)
        runs.start(run)


def _status(run: Run) -> dict[str, Any]:
    if run.state == State.QUEUED:
        ahead = runs.ahead_of(run)
        step = f"Waiting for {ahead} earlier run{'s' * (ahead > 1)}" if ahead else "Starting"
    else:
        step = "Reading the file" if run.state == State.READING else run.step or "Starting"
    return {
        "state": run.state,
        "label": run.get_state_display(),
        "active": run.active,
        "step": step,
        "progress": run.progress if run.state == State.RUNNING else 0,
    }


@require_safe
def status(request: HttpRequest, run_id: UUID) -> HttpResponse:
    return JsonResponse(_status(_users_run(request, run_id)))


@_button
def cancel(request: HttpRequest, run: Run) -> None:
    runs.cancel(run)


@_button
def again(request: HttpRequest, run: Run) -> HttpResponse:
    """A new run with the same choices; or, at once, with another count that the search kept."""
    if run.state != State.DONE:
        raise Http404
    kept = {str(count): count for count in (run.overview or {}).get("counts", ())}
    return redirect(runs.copy(run, kept.get(request.POST.get("count", ""))))


@_button
def name_clusters(request: HttpRequest, run: Run) -> HttpResponse:
    if run.applies:
        raise Http404
    if run.state == State.DONE:
        typed = [request.POST.get(f"name-{k}", "") for k in range(run.n_clusters or 0)]
        try:
            runs.rename(run, typed)
        except runs.Refused as refusal:
            messages.error(request, str(refusal))
            return _results(request, run, UploadForm(), typed)
    return redirect(run)


@_button
def entitle(request: HttpRequest, run: Run) -> None:
    title = " ".join(request.POST.get("title", "").split())
    Run.objects.filter(id=run.id).update(title=title[: Run._meta.get_field("title").max_length])


@_button
def replace_file(request: HttpRequest, run: Run) -> HttpResponse:
    form = UploadForm(request.POST, request.FILES)
    if run.state in EDITABLE:
        if not form.is_valid():
            return _choices(request, run, Choices(run, {}), form)
        runs.replace_file(run, form.cleaned_data["file"])
    return redirect(run)


@require_safe
def beside(request: HttpRequest, run_id: UUID) -> HttpResponse:
    try:
        ids = run_id, UUID(request.GET.get("other", ""))
    except ValueError:
        raise Http404 from None
    one, other = (_users_run(request, side, state=State.DONE) for side in ids)
    sides = [(run, pairs.settings(run)) for run in (one, other)]
    return render(request, "beside.html", {"sides": sides, "crossed": pairs.crossed(one, other)})


@_button
def apply(request: HttpRequest, run: Run) -> HttpResponse:
    if run.state != State.DONE or run.applies:
        raise Http404
    outcome = _upload(request, run)
    return redirect(outcome) if isinstance(outcome, Run) else _results(request, run, outcome)


def delete(request: HttpRequest, run_id: UUID) -> HttpResponse:
    run = _users_run(request, run_id)
    if request.method != "POST":
        return render(request, "delete.html", {"run": run})
    run.delete()
    messages.success(request, f"Deleted {run.label}.")
    return redirect("runs")


@require_safe
def result(request: HttpRequest, run_id: UUID, name: str) -> HttpResponse:
    file = _result_file(_users_run(request, run_id), name).open("rb")
    headers = {"Content-Security-Policy": _REPORT_POLICY}
    return FileResponse(file, headers=headers, as_attachment=True)


@require_safe
def report(request: HttpRequest, run_id: UUID) -> HttpResponse:
    """The report under a link to its run. The file, which is made to be sent, has none."""
    run = _users_run(request, run_id)
    link = render_to_string("back.html", {"run": run}).encode()
    page = _result_file(run, _REPORT).read_bytes().replace(b"<body>", b"<body>" + link, 1)
    return HttpResponse(page, headers={"Content-Security-Policy": _REPORT_POLICY})


def _result_file(run: Run, name: str) -> Path:
    if (path := run.result_files().get(name)) is None:
        raise Http404
    return path


@require_safe
def download(request: HttpRequest, run_id: UUID) -> HttpResponse:
    run = _users_run(request, run_id, state=State.DONE)
    stem = slugify(run.title or PurePath(run.name).stem, allow_unicode=True)[:60] or "mixtura"
    archive = (run.folder / job.ARCHIVE).open("rb")
    return FileResponse(archive, as_attachment=True, filename=f"{stem}-results.zip")
