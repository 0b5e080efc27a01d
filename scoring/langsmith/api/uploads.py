"""`/datasets/upload`, which makes a dataset of a table for `upload_csv` and `upload_dataframe`."""

from itertools import islice
from pathlib import PurePath

from rest_framework import serializers
from rest_framework.parsers import MultiPartParser
from rest_framework.request import Request
from rest_framework.response import Response

from evalhub.datasets.files.columns import column_named
from evalhub.datasets.files.limits import MAX_ROWS, TOO_MANY_ROWS, FileError
from evalhub.datasets.files.tables import Table, reading
from evalhub.datasets.models import Dataset
from evalhub.datasets.services import delete_dataset

from ..examples import Example, add_examples
from ..reading import read
from .datasets import DatasetBody, DatasetViewSet, as_dataset


class UploadBody(serializers.Serializer):
    file = serializers.FileField()
    input_keys = serializers.ListField(child=serializers.CharField(trim_whitespace=False), default=list)
    output_keys = serializers.ListField(child=serializers.CharField(trim_whitespace=False), default=list)
    name = serializers.CharField(default=None)
    description = serializers.CharField(default=None)
    data_type = serializers.CharField(default=None)


class UploadViewSet(DatasetViewSet):
    parser_classes = (MultiPartParser,)

    def create(self, request: Request) -> Response:
        (form := UploadBody(data=request.data)).is_valid(raise_exception=True)
        given = dict(form.validated_data)
        file, inputs, outputs = given.pop("file"), given.pop("input_keys"), given.pop("output_keys")
        table = Table({"input": inputs, "expected_output": outputs})
        try:
            with reading(table, file.name, file.file):
                examples = _examples(table, inputs, outputs)
        except FileError as error:
            raise serializers.ValidationError(str(error)) from None
        body = read(DatasetBody, given | {"name": given["name"] or PurePath(file.name).stem})
        dataset = self.save(Dataset(project=self.project), body)
        try:
            add_examples(dataset, examples)
        except Exception:
            delete_dataset(dataset)
            raise
        dataset.refresh_from_db()
        return Response(as_dataset(dataset))


def _examples(table: Table, inputs: list[str], outputs: list[str]) -> list[Example]:
    """Unlike in an import, even a single column keeps its name. Other columns become metadata. Raises FileError."""
    if table.doubts:
        raise FileError(f"{' '.join(table.doubts)} This call cannot: edit the file, or use `evalhub dataset import`.")
    # By the name that the caller's program expects.
    asked, expected = ({name: column_named(table, name) for name in names} for names in (inputs, outputs))
    if len(records := [record for _, record in islice(table.records(), MAX_ROWS + 1)]) > MAX_ROWS:
        raise FileError(TOO_MANY_ROWS)
    asked = asked or {column: column for column in table.columns if column not in expected.values()}
    named = {*asked.values(), *expected.values()}
    return [
        Example(
            inputs={name: record.get(column, "") for name, column in asked.items()},
            outputs={name: record.get(column, "") for name, column in expected.items()} or None,
            metadata={column: cell for column, cell in record.items() if column not in named},
        )
        for record in records
    ]
