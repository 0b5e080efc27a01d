"""What the names in Python's libraries do beyond giving a value. Whatever is not listed here may do anything."""

import re
from enum import StrEnum
from types import NoneType


class Effect(StrEnum):
    READS_CLOCK = "reads clock"
    DRAWS = "draws"
    # These two are the names of the modules whose generator is seeded.
    SEEDS_RANDOM = "random"
    SEEDS_NUMPY = "numpy.random"
    CHANGES_ARGUMENT = "changes its first argument"
    # Running the top level again undoes this one. The next takes a new process.
    CHANGES_SOURCE = "changes an object of the top level"
    CHANGES_LIBRARY = "changes a library"
    # It may also have handed out the means to change anything later, unseen.
    UNKNOWN = "unknown"


ATOMS = frozenset({str, int, float, bool, bytes, complex, NoneType})


def _any_of(patterns: str) -> re.Pattern[str]:
    return re.compile("|".join(patterns.split()))


_KNOWN_PACKAGES = "|".join(
    """
    __future__ abc array ast asyncio base64 binascii bisect bz2 calendar cmath codecs collections colorsys contextlib
    contextvars copy csv dataclasses datetime decimal difflib email enum fnmatch fractions functools genericpath
    graphlib gzip hashlib heapq hmac html io ipaddress itertools json keyword lzma math numbers operator pathlib
    posixpath pprint queue random re reprlib secrets shlex statistics string struct textwrap time token tokenize
    tomllib traceback types typing unicodedata urllib.parse uuid warnings xml zlib zoneinfo
    jsonschema numpy pandas phonenumbers pydantic rapidfuzz regex scipy sklearn sqlglot stdnum yaml
    """.split()  # noqa: SIM905
)
_KNOWN = _any_of(
    rf"""
    ({_KNOWN_PACKAGES})\..+  logging\.\w+  threading\.R?Lock  http\.HTTP\w+  platform\.[a-z_]+
    os\.(environ|getenv|fspath|fsencode|fsdecode|PathLike|getcwd|getpid|cpu_count|urandom)
    sys\.(stdout|stderr|exit|exc_info|exception|intern|getsizeof|[gs]etrecursionlimit|\w+_info|path|argv)
    inspect\.(is\w+|signature|Signature|Parameter|cleandoc|getdoc|get_annotations|unwrap)
    """
)
# The first that matches a known name holds. Most of a library's settings can be told by their names.
_EFFECTS = [
    (_any_of(r"decimal\.setcontext  numpy\.set(diff|xor)1d  warnings\.reset\w+"), None),
    (_any_of(r"random\.(seed|setstate)"), Effect.SEEDS_RANDOM),
    (_any_of(r"numpy\.random\.(seed|set_state)"), Effect.SEEDS_NUMPY),
    (
        _any_of(
            r"""
            heapq\.heap\w+  bisect\.insort\w*  (numpy\.)?random\.shuffle  functools\.update_wrapper
            operator\.(setitem|delitem|i(add|concat|sub|mul|and|or|xor))
            """
        ),
        Effect.CHANGES_ARGUMENT,
    ),
    (
        _any_of(
            r"""
            .*\._(?!_(name|version|doc)__$)\w+  .*\.(open|FileIO|chdir|methodcaller|FunctionType|LambdaType|numdb\..+)
            logging\.(root|Manager|lastResort)  numpy\.random\.mtrand\..+
            yaml\.(.+\.)?(unsafe_\w+|C?(Unsafe)?Loader|(Unsafe)?Constructor|YAMLObject\w*)
            sqlglot\.(Dialect|dialects\.(?!(dialect\.)?Dialects$).+|executor\..+)  pydantic\.(.+\.)?ImportString
            """
        ),
        Effect.UNKNOWN,
    ),
    (
        _any_of(
            r"""
            .*\.(set|register|unregister|reset|enable_|disable)\w*  logging\.(basicConfig|add\w+|capture\w+|shutdown)
            csv\.field_size_limit  time\.tzset  email\.charset\.add_\w+
            jsonschema\.validators\.(create|extend|validates)  yaml\.add_\w+
            """
        ),
        Effect.CHANGES_LIBRARY,
    ),
    (_any_of(r"time\.(\w*time|monotonic|perf_counter)(_ns)?"), Effect.READS_CLOCK),
    # No seed makes these repeat.
    (_any_of(r"uuid\.uuid[14678]  secrets\..+  os\.urandom"), Effect.READS_CLOCK),
    (_any_of(r"(numpy\.)?random\.(?!default_rng)[a-z]\w+"), Effect.DRAWS),
]

# Attributes of any object, by their names alone.
CHANGING_METHOD = _any_of(
    r"""
    add  append(left)?  clear(_cache)?  close  discard  extend(left)?  insert  move_to_end  pop(item|left)?  remove
    reverse  rotate  sort  subtract  (\w+_)?update  acquire  spawn  set(default|[A-Z_]\w*)?  (un)?register\w*
    (add|remove)[A-Z]\w+  (cls_)?checks  handlers  filters
    add_(multi_)?(constructor|representer)  add_(implicit|path)_resolver  model_rebuild
    __(init|dict|(set|del)(item|attr)|setstate|i(add|sub|mul|and|or|xor))__
    """
)
CLOCK_METHODS = frozenset({"now", "utcnow", "today"})
REFLECTIVE_ATTRIBUTE = _any_of(
    r"__(globals|builtins|subclasses|closure|loader|spec)__  (f|gi|cr|ag)_(back|globals|builtins|locals)  manager"
)
REFLECTIVE_BUILTINS = frozenset({"__import__", "__builtins__", "breakpoint", "eval", "exec", "help", "open"})

# The classes, by module and name, whose objects change only where a guard or a comparison sees it.
WATCHABLE_CLASS = _any_of(
    r"""
    builtins\.(object|type|dict(_\w+s)?|list|set|tuple|frozenset|str|int|float|bytes|bytearray|complex|range|slice|ellipsis)
    builtins\.(function|code|cell|property|\w*method|\w+_descriptor|mappingproxy|module)
    (header|re|typing|types|dataclasses|enum|_?abc|datetime|zoneinfo|fractions|numbers|pathlib|ipaddress|uuid|string)\..+
    (textwrap|_?json|operator|statistics|urllib\.parse|weakref|logging|annotationlib|jsonschema|referencing|rpds|attr)\..+
    guest\.plain_rpds\..+  guest\.guards\.SharedModule  array\.array  _regex\.Pattern
    _cython_\w+\..+  (pydantic|pydantic_core|annotated_types|typing_extensions)\.(?!.*Iterator).+
    _?collections\.(OrderedDict|Counter|deque|defaultdict|_tuplegetter|abc\..+)  decimal\.Decimal  _?struct\.Struct
    functools\.(partial|partialmethod|cached_property|_lru_cache_wrapper)  _thread\.(lock|RLock)  _?random\.Random
    numpy\.(ndarray|dtypes?\b.*|generic|number|bool|\w*integer|inexact|floating|u?int\d+|float\d+|str_|character|flexible)
    numpy\.random\.(_generator\.Generator|bit_generator\..+|_pcg64\..+)  builtins\.PyCapsule
    """
)


def effect_of(module: str, name: str, value: object) -> Effect | None:
    """What using this member of a module does, or None if it only gives a value."""
    if type(value) in ATOMS or (isinstance(value, type) and issubclass(value, BaseException)):
        return None
    path = f"{module}.{name}"
    if not _KNOWN.fullmatch(path):
        return Effect.UNKNOWN
    return next((effect for pattern, effect in _EFFECTS if pattern.fullmatch(path)), None)
