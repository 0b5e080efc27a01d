from django.contrib import admin
from django.urls import include, path

urlpatterns = [
    path("", include("evalhub.site.api_urls")),
    path("", include("evalhub.sign_on.urls")),
    path("", admin.site.urls),
]
