"""`/api/v1/dataset-imports`."""

from rest_framework import serializers
from rest_framework.parsers import MultiPartParser
from rest_framework.request import Request
from rest_framework.response import Response

from evalhub.api.errors import ConflictError, TooLargeError
from evalhub.api.serializers import Serializer
from evalhub.api.viewsets import ProjectViewSet, describe

from . import services
from .files.importing import Import, PlanChangedError
from .files.limits import MAX_FILE_BYTES, TOO_LARGE, FileError
from .files.plans import OUTCOMES
from .files.tables import Table

# The role that each field of the request gives to the columns that it names.
_ROLE_OF = {
    "input": "input",
    "expected_output": "expected_output",
    "metadata": "metadata",
    "id": "key",
    "leave_out": "",
}

_ROLE_NAMES = {
    "input": "input",
    "expected_output": "expectedOutput",
    "metadata": "metadata",
    "key": "id",
    "status": "status",
    "source_trace_id": "sourceTraceId",
    "source_span_id": "sourceObservationId",
    "as_json": "jsonCells",
}


def _column_names() -> serializers.ListField:
    about = "Column names. Repeat the field, or put commas between them."
    return serializers.ListField(child=serializers.CharField(allow_blank=True), default=list, help_text=about)


class DatasetImportBody(Serializer):
    file = serializers.FileField()
    datasetName = serializers.CharField(max_length=200)
    input = _column_names()
    expectedOutput = _column_names()
    metadata = _column_names()
    id = _column_names()
    leaveOut = _column_names()
    sheet = serializers.CharField(required=False, trim_whitespace=False)
    headerRow = serializers.IntegerField(required=False, min_value=1)
    encoding = serializers.CharField(required=False, max_length=40)
    archiveMissing = serializers.BooleanField(default=False, help_text="Archive the items that the file lacks.")
    dryRun = serializers.BooleanField(default=False, help_text="Answer 200 with what would change, and change nothing.")
    details = serializers.BooleanField(default=False, help_text="Answer with all that a dry run does.")
    plan = serializers.CharField(default="", help_text="That of a dry run. If it no longer holds, the answer is 409.")


class ImportColumnSerializer(Serializer):
    name = serializers.CharField()
    role = serializers.CharField(allow_null=True, help_text="Null for a column that is left out.")


class ImportDifferenceSerializer(Serializer):
    field = serializers.CharField()
    before = serializers.CharField()
    after = serializers.CharField()


class ImportExampleSerializer(Serializer):
    outcome = serializers.ChoiceField(OUTCOMES)
    row = serializers.IntegerField(allow_null=True)
    id = serializers.CharField(allow_null=True)
    input = serializers.CharField()
    differences = ImportDifferenceSerializer(many=True)


class DatasetImportSerializer(Serializer):
    created = serializers.IntegerField(help_text="The rows that are new items.")
    updated = serializers.IntegerField(help_text="The other rows: changed, unchanged, restored and archived together.")
    changed = serializers.IntegerField()
    unchanged = serializers.IntegerField()
    restored = serializers.IntegerField()
    archived = serializers.IntegerField(help_text="The active items that their row marks as archived.")
    missing = serializers.IntegerField(help_text="The active items that the file lacks.")
    summary = serializers.CharField()
    examples = ImportExampleSerializer(many=True, help_text="Up to 20 of each outcome. Long texts are shortened.")
    notes = serializers.ListField(child=serializers.CharField())
    sheet = serializers.CharField(allow_null=True)
    sheets = serializers.ListField(child=serializers.CharField())
    headerRow = serializers.IntegerField(allow_null=True)
    encoding = serializers.CharField(allow_null=True)
    columns = ImportColumnSerializer(many=True)
    plan = serializers.CharField()

    class Meta:
        groups = {
            "details": (
                *("changed", "unchanged", "restored", "archived", "missing", "summary", "examples", "notes"),
                *("sheet", "sheets", "headerRow", "encoding", "columns", "plan"),
            )
        }


class DatasetImportViewSet(ProjectViewSet):
    parser_classes = (MultiPartParser,)

    @describe(body=DatasetImportBody, answer=DatasetImportSerializer, status=(201, 200))
    def create(self, request: Request) -> Response:
        body = self.body
        if body["file"].size > MAX_FILE_BYTES:
            raise TooLargeError(TOO_LARGE)
        named = {role: body[name] for name, role in _ROLE_OF.items()}
        table = Table(named, body.get("sheet"), body.get("header_row"), body.get("encoding"))
        job = Import(services.named_or_new(self.project, body["dataset_name"]), body["file"], table)
        job.archive_missing = body["archive_missing"]
        if not job.dataset.pk:
            job.dataset.clean()
        try:
            if body["dry_run"]:
                job.preview()
            else:
                for _ in job.run(None, body["plan"]):
                    pass
        except PlanChangedError as error:
            raise ConflictError(str(error)) from None
        except FileError as error:
            raise serializers.ValidationError(" ".join([str(error), *table.notes])) from None
        report = {
            "created": job.counts["new"],
            "updated": sum(job.counts.values()) - job.counts["new"] - job.counts["missing"],
            "columns": [{"name": name, "role": _ROLE_NAMES.get(role)} for name, role in job.roles.items()],
            "summary": job.summary,
            "examples": job.examples,
            "plan": job.token,
        }
        groups = ["details"] if body["details"] or body["dry_run"] else []
        return self.answer(vars(table) | job.counts | report, 200 if body["dry_run"] else 201, groups=groups)
