"""Reading observations. Traces have scores in their answers, so `scoring.traces.api` serves them."""

from evalhub.api.routers import Router

from .observations import ObservationV1ViewSet, ObservationViewSet

router = Router()
router.register("api/public/observations", ObservationV1ViewSet)
router.register("api/public/v2/observations", ObservationViewSet)
urlpatterns = router.urls
