from django.contrib import admin
from django.urls import include, path

urlpatterns = [path("", include("evalhub.api.urls")), path("", admin.site.urls)]
