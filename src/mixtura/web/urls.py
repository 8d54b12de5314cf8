"""The service's addresses."""

from django.contrib.auth.decorators import login_not_required
from django.contrib.auth.views import LogoutView
from django.urls import include, path

from mixtura.web import accounts, pages, views

_of_a_run = [
    path("", views.show, name="run"),
    path("choose", views.choose, name="choose"),
    path("status", views.status, name="status"),
    path("cancel", views.cancel, name="cancel"),
    path("again", views.again, name="again"),
    path("switch", views.again, name="switch"),
    path("apply", views.apply, name="apply"),
    path("names", views.name_clusters, name="names"),
    path("title", views.entitle, name="title"),
    path("file", views.replace_file, name="file"),
    path("beside", views.beside, name="beside"),
    path("delete", views.delete, name="delete"),
    path("report", views.report, name="report"),
    path("download", views.download, name="download"),
    path("results/<str:name>", views.result, name="result"),
]
urlpatterns = [
    path("", views.home, name="runs"),
    path("runs/<uuid:run_id>/", include(_of_a_run)),
    path("sign-in", accounts.SignIn.as_view(), name="sign-in"),
    path("sign-up", accounts.sign_up, name="sign-up"),
    path("sign-out", login_not_required(LogoutView.as_view()), name="sign-out"),
    path("password", accounts.ChangePassword.as_view(), name="password"),
    path("static/<str:name>", pages.asset, name="asset"),
]
handler400 = pages.bad_request
handler404 = pages.not_found
handler500 = pages.server_error
