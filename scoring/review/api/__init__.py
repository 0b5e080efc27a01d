from . import calibration, comments, queues

urlpatterns = [*calibration.urlpatterns, *comments.urlpatterns, *queues.urlpatterns]
