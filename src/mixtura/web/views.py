"""The pages of runs. Signing in is required everywhere, and only `_users_run` finds a run."""

from collections.abc import Callable
from functools import wraps
from pathlib import PurePath
from typing import Any
from urllib.parse import urlencode
from uuid import UUID

from django.contrib import messages
from django.core.paginator import Paginator
from django.http import FileResponse, Http404, HttpRequest, HttpResponse, JsonResponse
from django.shortcuts import get_object_or_404, redirect, render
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
    "sandbox; default-src 'none'; style-src 'unsafe-inline'; img-src data:; frame-ancestors 'none'"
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
            if request.method == "POST" and (response := view(request, run)):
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


def _results(request: HttpRequest, run: Run, form: UploadForm) -> HttpResponse:
    found = run.result_files()
    files = [
        {"name": name, "size": path.stat().st_size, "content": _FILE_CONTENTS.get(name, "")}
        for name, path in found.items()
    ]
    context = {"run": run, "files": files, "has_report": _REPORT in found, "form": form}
    others = Run.objects.filter(owner=run.owner, state=State.DONE).exclude(id=run.id)
    context["others"] = others.order_by("-created").defer("columns")[: 2 * _RUNS_A_PAGE]
    return render(request, "results.html", context)


@_button
def choose(request: HttpRequest, run: Run) -> HttpResponse:
    """Store the choices, then turn the page, read the file again or start."""
    if run.state not in EDITABLE:
        return redirect(run)
    choices = Choices(run, request.POST, request.POST)
    valid = choices.is_valid()
    if "keep" in request.POST:
        # Sent by the page's script after each change. A new way of reading waits for its button.
        chosen = choices.chosen() | {"reading": run.reading}
        runs.choose(run, **chosen if valid else chosen | {"options": run.options})
        return HttpResponse(status=204)
    if not valid:
        return _choices(request, run, choices, UploadForm())
    try:
        _act(request, run, choices)
    except runs.Refused as refusal:
        messages.error(request, str(refusal))
    page = choices.page.paginator.get_page(request.POST.get("turn", choices.page.number)).number
    query = {"page": page if page > 1 else "", "search": choices.search}
    asked = urlencode({name: value for name, value in query.items() if value})
    place = "#columns" if _STAYING & request.POST.keys() else ""
    return redirect(run.get_absolute_url() + f"?{asked}" * bool(asked) + place)


def _act(request: HttpRequest, run: Run, choices: Choices) -> None:
    chosen = choices.chosen()
    runs.choose(run, **chosen)
    unread = not choices.columns or chosen["reading"] != run.reading or "read" in request.POST
    if unread and not run.applies:
        runs.submit(run, State.READING)
        if "start" in request.POST:
            messages.info(request, "The file is read again first. Check its columns, then start.")
    elif not _STAYING & request.POST.keys():
        if obstacle := choices.obstacle():
            raise runs.Refused(obstacle)
        runs.submit(run, State.QUEUED)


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
def name_clusters(request: HttpRequest, run: Run) -> None:
    if run.applies:
        raise Http404
    if run.state == State.DONE:
        runs.rename(run, [request.POST.get(f"name-{k}", "") for k in range(run.n_clusters or 0)])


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
    return _result(_users_run(request, run_id), name, as_attachment=True)


@require_safe
def report(request: HttpRequest, run_id: UUID) -> HttpResponse:
    return _result(_users_run(request, run_id), _REPORT, content_type="text/html; charset=utf-8")


def _result(run: Run, name: str, **options: Any) -> HttpResponse:
    path = run.result_files().get(name)
    if path is None:
        raise Http404
    headers = {"Content-Security-Policy": _REPORT_POLICY}
    return FileResponse(path.open("rb"), headers=headers, **options)


@require_safe
def download(request: HttpRequest, run_id: UUID) -> HttpResponse:
    run = _users_run(request, run_id, state=State.DONE)
    stem = slugify(run.title or PurePath(run.name).stem, allow_unicode=True)[:60] or "mixtura"
    archive = (run.folder / job.ARCHIVE).open("rb")
    return FileResponse(archive, as_attachment=True, filename=f"{stem}-results.zip")
