"""Accounts: the pages on which users keep them, and what an operator can do to them."""

import secrets
import threading
from datetime import timedelta
from typing import Any

from django.conf import settings
from django.contrib.auth import forms, login, views
from django.contrib.auth.decorators import login_not_required
from django.contrib.auth.models import User
from django.contrib.messages.views import SuccessMessageMixin
from django.db.models import Count, Sum
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.urls import reverse_lazy
from django.utils import timezone

from mixtura.errors import InputError
from mixtura.web import attempts
from mixtura.web.pages import problem

_PASSWORD_HELP = "At least 8 characters. Not a common password, your name, or digits alone."
_DOUBLE_CLICK = timedelta(seconds=10)
#: Held from checking that a name is free until the account is saved.
_signing_up = threading.Lock()


class _SignInForm(forms.AuthenticationForm):
    def clean(self) -> dict[str, Any]:
        if self.errors:
            return self.cleaned_data
        attempts.count(self.request, self.cleaned_data["username"])
        cleaned = super().clean()
        attempts.forgive(cleaned["username"], self.request)
        return cleaned


class SignIn(views.LoginView):
    form_class = _SignInForm
    template_name = "sign_in.html"
    redirect_authenticated_user = True


class _SignUpForm(forms.UserCreationForm):
    def __init__(self, request: HttpRequest) -> None:
        super().__init__(request.POST if request.method == "POST" else None)
        self.request = request
        self.fields["username"].help_text = "Letters, digits and @ . + - _"
        self.fields["password1"].help_text = _PASSWORD_HELP
        self.fields["password2"].help_text = ""

    def clean(self) -> dict[str, Any]:
        # Counted under a new random name each time, so that only the limit per address applies.
        attempts.count(self.request, secrets.token_hex())
        return super().clean()


@login_not_required
def sign_up(request: HttpRequest) -> HttpResponse:
    if not settings.MIXTURA.signup_open:
        return problem(403, "Sign-up is closed", "Ask this server's operator for an account.")
    form = _SignUpForm(request)
    with _signing_up:
        user = form.save() if form.is_valid() else _just_made(form)
    if user is None:
        return render(request, "sign_up.html", {"form": form})
    login(request, user)
    return redirect("runs")


def _just_made(form: _SignUpForm) -> User | None:
    """The account that an identical request just made, if the form was sent by a double click."""
    if not form.has_error("username", "unique") or form.non_field_errors():
        return None
    recent = User.objects.filter(date_joined__gt=timezone.now() - _DOUBLE_CLICK)
    user = recent.filter(username=form.data["username"].strip()).first()
    return user if user and user.check_password(form.data.get("password1")) else None


class _PasswordForm(forms.PasswordChangeForm):
    def __init__(self, request: HttpRequest, **options: Any) -> None:
        super().__init__(**options)
        self.request = request
        self.fields["new_password1"].help_text = _PASSWORD_HELP
        self.fields["new_password2"].help_text = ""

    def clean_old_password(self) -> str:
        attempts.count(self.request, self.user.username)
        password = super().clean_old_password()
        attempts.forgive(self.user.username, self.request)
        return password


class ChangePassword(SuccessMessageMixin, views.PasswordChangeView):
    form_class = _PasswordForm
    template_name = "password.html"
    success_url = reverse_lazy("runs")
    success_message = "Your password is changed."

    def get_form_kwargs(self) -> dict[str, Any]:
        return super().get_form_kwargs() | {"request": self.request}


def add(name: str, password: str) -> None:
    _save(forms.UserCreationForm({"username": name, "password1": password, "password2": password}))


def set_password(user: User, password: str) -> None:
    """This also ends the account's sessions and lifts any wait on signing in."""
    _save(forms.SetPasswordForm(user, {"new_password1": password, "new_password2": password}))
    attempts.forgive(user.username)


def find(name: str) -> User:
    user = User.objects.filter(username=User.normalize_username(name)).first()
    if user is None:
        raise InputError(f'There is no account "{name}". See: mixtura users list')
    return user


def usage() -> list[tuple[str, int, int]]:
    """Each account's name, its number of runs, and their bytes."""
    users = User.objects.annotate(runs=Count("run"), size=Sum("run__size", default=0))
    return list(users.order_by("username").values_list("username", "runs", "size"))


def _save(form: Any) -> None:
    if not form.is_valid():
        faults = dict.fromkeys(*field for field in form.errors.values())
        raise InputError(" ".join(faults))
    form.save()
