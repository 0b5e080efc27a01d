"""Values that both sides of the sandbox know."""

from typing import NamedTuple

FRAME_START = b"\x1e"
MAX_LOG_BYTES = 16 * 1024
MAX_RESULT_BYTES = 256 * 1024
MAX_MESSAGE_LENGTH = 2000
MEMORY_BYTES = 512 * 1024 * 1024
# The fields of a context that are sent as the stored text, for the child to decode.
TEXT_FIELDS = ("input", "output", "itemExpectedOutput")


class Library(NamedTuple):
    distribution: str
    # The modules of it that the fork server loads ahead.
    modules: tuple[str, ...]
    # Whether it runs on Pyodide too.
    is_portable: bool = False


# By the name that source imports.
LIBRARIES = {
    "jsonschema": Library("jsonschema", ("jsonschema",), is_portable=True),
    "numpy": Library("numpy", ("numpy", "numpy.random")),
    "pandas": Library("pandas", ("pandas",)),
    "phonenumbers": Library("phonenumberslite", ("phonenumbers",), is_portable=True),
    "pydantic": Library("pydantic", ("pydantic.root_model", "pydantic.type_adapter", "pydantic.plugin._loader")),
    "rapidfuzz": Library("rapidfuzz", ("rapidfuzz",), is_portable=True),
    "regex": Library("regex", ("regex",)),
    "scipy": Library("scipy", ("scipy.stats", "scipy.spatial")),
    "sklearn": Library("scikit-learn", ("sklearn.metrics", "sklearn.feature_extraction.text")),
    "stdnum": Library("python-stdnum", ("stdnum.iban", "stdnum.luhn"), is_portable=True),
    "yaml": Library("pyyaml", ("yaml",), is_portable=True),
}
