from django.urls import path

from . import views

urlpatterns = [
    path("login/sso/", views.start, name="sign_on"),
    path("login/sso/callback/", views.callback, name="sign_on_callback"),
]
