"""`/models`, which is Langfuse's word for a project's own prices."""

from typing import Any, TypedDict

from django.core.exceptions import ValidationError
from django.db.models import QuerySet
from drf_spectacular.utils import extend_schema_field
from rest_framework import mixins, serializers
from rest_framework.request import Request
from rest_framework.response import Response

from evalhub.api.errors import ConflictError
from evalhub.api.fields import Choice, Constant, Number
from evalhub.api.pagination import NumberedPages
from evalhub.api.routers import Router
from evalhub.api.serializers import ModelSerializer, Serializer
from evalhub.api.viewsets import ProjectViewSet, describe
from evalhub.lib.patterns import MAX_PATTERN_LENGTH

from ..models import ModelPrice
from ..services import check_prices, check_room, delete_price, save_price
from .prices import PriceList
from .tiers import COMPARISONS, standard_tier, validate_tiers

_MAX_TIERS = 20
_MAX_CONDITIONS = 10


# Tiers are stored with the API's own keys, so their serializers are plain ones, which rename nothing.
class TierCondition(serializers.Serializer):
    """Either on the sum of the counts whose names match a pattern, or on a model parameter or a key of the metadata."""

    operator = Choice([*COMPARISONS, "in"], default="in")
    usageDetailPattern = serializers.CharField(max_length=MAX_PATTERN_LENGTH, trim_whitespace=False, required=False)
    value = Number(required=False)
    caseSensitive = serializers.BooleanField(default=False, allow_null=True)
    source = Choice(["model_parameters", "metadata"], required=False)  # type: ignore[assignment]
    key = serializers.CharField(max_length=200, required=False)
    values = serializers.ListField(
        child=serializers.CharField(max_length=200), min_length=1, max_length=100, required=False
    )

    def validate(self, given: dict[str, Any]) -> dict[str, Any]:
        given["caseSensitive"] = bool(given["caseSensitive"])
        is_membership = given["operator"] == "in"
        keys = ("source", "key", "values") if is_membership else ("usageDetailPattern", "value", "caseSensitive")
        if missing := [key for key in keys if key not in given]:
            raise serializers.ValidationError(dict.fromkeys(missing, f"The operator {given['operator']} needs this."))
        return {key: given[key] for key in ("operator", *keys)}


class PricingTier(serializers.Serializer):
    name = serializers.CharField(max_length=100)
    isDefault = serializers.BooleanField(default=False, allow_null=True)
    priority = serializers.IntegerField(min_value=0, max_value=10**6)
    conditions = serializers.ListField(child=TierCondition(), max_length=_MAX_CONDITIONS)
    prices = serializers.DictField(child=Number())

    def validate_isDefault(self, given: bool | None) -> bool:
        return bool(given)


class StoredPricingTier(PricingTier):
    id = serializers.CharField()


class Rate(TypedDict):
    price: float


class PriceSerializer(ModelSerializer):
    """Prices are in US dollars for one token or unit."""

    inputPrice = Number(source="default_tier.prices.input", allow_null=True)
    outputPrice = Number(source="default_tier.prices.output", allow_null=True)
    totalPrice = Number(source="default_tier.prices.total", allow_null=True)
    prices = serializers.SerializerMethodField()
    pricingTiers = serializers.SerializerMethodField()
    scope = Constant("PROJECT")
    isLangfuseManaged = Constant(False)

    class Meta:
        model = ModelPrice
        fields: tuple[str, ...] = (
            *("id", "modelName", "matchPattern", "startDate", "unit", "inputPrice", "outputPrice", "totalPrice"),
            *("prices", "pricingTiers", "tokenizerId", "tokenizerConfig", "scope", "isLangfuseManaged", "createdAt"),
        )
        sources = {"id": "public_id", "modelName": "name", "matchPattern": "pattern"}
        null_if_blank = ("tokenizerId",)

    def get_prices(self, price: ModelPrice) -> dict[str, Rate]:
        return {kind: {"price": rate} for kind, rate in price.default_tier["prices"].items()}

    @extend_schema_field(StoredPricingTier(many=True))
    def get_pricingTiers(self, price: ModelPrice) -> list[dict[str, object]]:
        tiers = sorted(price.tiers, key=lambda tier: tier["priority"])
        return [{"id": f"{price.public_id}-{tier['priority']}", **tier} for tier in tiers]


class PriceBody(ModelSerializer):
    """Prices are in US dollars for one token or unit."""

    inputPrice = Number(default=None, allow_null=True)
    outputPrice = Number(default=None, allow_null=True)
    totalPrice = Number(default=None, allow_null=True)
    pricingTiers = serializers.ListField(
        source="tiers", child=PricingTier(), max_length=_MAX_TIERS, default=None, allow_null=True
    )

    class Meta(PriceSerializer.Meta):
        fields = (
            *("modelName", "matchPattern", "startDate", "unit", "inputPrice", "outputPrice", "totalPrice"),
            *("pricingTiers", "tokenizerId", "tokenizerConfig"),
        )
        # A PUT replaces the whole price, so what it leaves out has a default.
        extra_kwargs = {
            "startDate": {"default": None},
            "unit": {"default": ModelPrice.Unit.TOKENS.value, "allow_null": True},
            "tokenizerConfig": {"default": None},
        }

    def validate_unit(self, given: str | None) -> str:
        return given or ModelPrice.Unit.TOKENS.value

    def validate(self, given: dict[str, Any]) -> dict[str, Any]:
        kinds = ("input", "output", "total")
        flat = {kind: rate for kind in kinds if (rate := given.pop(f"{kind}_price")) is not None}
        if flat and given["tiers"]:
            raise serializers.ValidationError("Send either pricingTiers or inputPrice, outputPrice and totalPrice.")
        given["tiers"] = given["tiers"] or [standard_tier(flat)]
        validate_tiers(given["tiers"])
        return given


class PriceQuery(Serializer):
    scope = Choice(["PROJECT", "ORGANIZATION", "LANGFUSE"], default="PROJECT")


class PriceViewSet(mixins.ListModelMixin, mixins.RetrieveModelMixin, ProjectViewSet):
    """The project's own prices. List prices are not among them."""

    queryset = ModelPrice.objects.order_by("pk")
    serializer_class = PriceSerializer
    query_class = PriceQuery
    pagination_class = NumberedPages
    lookup_field = "public_id"
    lookup_url_kwarg = "model_id"
    lookup_value_converter = "path"
    noun = "model"

    def filter_queryset(self, prices: QuerySet[ModelPrice, Any]) -> QuerySet[ModelPrice, Any]:
        return prices if self.query["scope"] == "PROJECT" else prices.none()

    @describe(body=PriceBody)
    def create(self, request: Request) -> Response:
        return self._save(ModelPrice(project=self.project))

    @describe(body=PriceBody)
    def update(self, request: Request, model_id: str) -> Response:
        """Creates the price with this id, or replaces it."""
        stored = self.get_queryset().filter(public_id=model_id).first()
        return self._save(stored or ModelPrice(project=self.project, public_id=model_id))

    def destroy(self, request: Request, model_id: str) -> Response:
        price = self.get_object()
        self._check(PriceList.of(self.project.pk).without(price))
        delete_price(price)
        return self.answer({"message": "The price was deleted."})

    def _save(self, price: ModelPrice) -> Response:
        self.fill(price).clean_fields(exclude=["project"])
        check_room(price)
        self._check(PriceList.of(self.project.pk).including(price))
        return self.answer(save_price(price))

    def _check(self, prices: PriceList) -> None:
        try:
            check_prices(self.project.pk, prices)
        except ValidationError as error:
            raise ConflictError(error.message) from None


router = Router()
router.register("api/public/models", PriceViewSet)
urlpatterns = router.urls
