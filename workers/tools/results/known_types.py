"""How the values of common libraries become simpler ones.

A class is known by its package and its name, so none of the libraries has to be imported.
"""

import re
from collections.abc import Callable, Iterable
from datetime import timedelta
from functools import lru_cache
from itertools import chain
from typing import Any, NamedTuple

BATCH = 1000
_URL_PASSWORD = re.compile(r"^([^/]*//[^/?#:]*:)[^/?#]+@")


class Items(NamedTuple):
    """A list of a known end, which may be long."""

    items: Iterable[object]


class Pairs(NamedTuple):
    """An object whose keys may repeat, and need not be strings."""

    keys: Iterable[object]
    values: Iterable[object]


class Table(NamedTuple):
    """A list of objects with the same keys."""

    columns: Iterable[object]
    rows: Iterable[tuple[object, ...]]


@lru_cache(maxsize=1024)
def simplifier(kind: Any) -> Callable[[Any], object] | None:
    for base in kind.__mro__:
        package = str(base.__module__).partition(".")[0]
        if found := _SIMPLIFIERS.get(f"{package}.{base.__name__}"):
            # A user's subclass that tells Pydantic how to write it is written that way.
            is_own = base is not kind and hasattr(kind, "__get_pydantic_core_schema__")
            return None if is_own and package != "pydantic" else found
    return None


def _url(url: object) -> str:
    return _URL_PASSWORD.sub(r"\1***@", str(url))


def _moment(value: Any) -> str:
    return str(value.isoformat()).replace("+00:00", "Z")


def _duration(value: Any) -> object:
    if getattr(value, "nanoseconds", 0):
        return value.isoformat()
    return timedelta(value.days, value.seconds, value.microseconds)


def _process(done: Any) -> object:
    """Not `args`, which may hold a secret."""
    parts = {name: getattr(done, name) for name in ("returncode", "stdout", "stderr")}
    return {k: v.decode(errors="replace") if isinstance(v, bytes) else v for k, v in parts.items()}


def _numpy_scalar(value: Any) -> object:
    kind = value.dtype.kind
    if kind in "mM":  # `item` gives a bare integer for nanoseconds.
        return None if str(value) == "NaT" else str(value)
    if kind == "f":  # `item` gives 0.10000000149 for a float32 of 0.1.
        return float(str(value))
    if kind == "c":
        return str(value).strip("()")
    return _record(value) if value.dtype.names else value.item()


def _record(value: Any) -> object:
    return {name: value[name] for name in value.dtype.names}


def _array(value: Any) -> object:
    if value.ndim == 0:
        return value[()]
    if value.ndim == 1 and (value.dtype.kind in "biuU" or value.dtype == "float64"):
        return Items(
            chain.from_iterable(value[at : at + BATCH].tolist() for at in range(0, len(value), BATCH))
        )
    return Items(value)


def _cells(column: Any) -> Iterable[object]:
    # pandas would widen these, and so add digits.
    cells: Iterable[object] = column.to_numpy() if str(column.dtype) in ("float16", "float32") else column
    return cells


def _only_counts_rows(index: Any) -> bool:
    return type(index).__name__ == "RangeIndex" and (index.name, index.start, index.step) == (None, 0, 1)


def _series(series: Any) -> object:
    index = series.index
    if _only_counts_rows(index):
        return Items(_cells(series))
    if index.nlevels == 1 and index.is_unique:
        return Pairs(_cells(index), _cells(series))
    return series.to_frame("value" if series.name is None or series.name in index.names else series.name)


def _frame(frame: Any) -> Table:
    index = frame.index
    # Under columns of several levels, one that has only the first is padded with empty strings.
    names = [tuple(filter(str, each)) if type(each) is tuple else each for each in frame]
    columns = [column for _, column in frame.items()]
    for level in () if _only_counts_rows(index) else reversed(range(index.nlevels)):
        unnamed = "index" if index.nlevels == 1 else f"level_{level}"
        name = unnamed if index.names[level] is None else index.names[level]
        names.insert(0, f"{name} (index)" if name in frame.columns.tolist() else name)
        columns.insert(0, index.get_level_values(level))
    return Table(names, zip(*map(_cells, columns), strict=True))


def _arrow_table(table: Any) -> Table:
    return Table(table.column_names, zip(*map(_arrow_cells, table.columns), strict=True))


def _arrow_cells(array: Any) -> Iterable[object]:
    return chain.from_iterable(array[at : at + BATCH].to_pylist() for at in range(0, len(array), BATCH))


_GROUPS: dict[str, Callable[[Any], object]] = {
    "datetime.date datetime.time": _moment,
    "datetime.timedelta": _duration,
    "builtins.complex": lambda value: str(complex(value)).strip("()"),
    "datetime.timezone fractions.Fraction pathlib.PurePath uuid.UUID zoneinfo.ZoneInfo": str,
    "ipaddress.IPv4Address ipaddress.IPv6Address ipaddress.IPv4Network ipaddress.IPv6Network": str,
    "subprocess.CompletedProcess": _process,
    "types.SimpleNamespace": vars,
    "urllib.ParseResult urllib.SplitResult": lambda value: _url(value.geturl()),
    "httpx.URL httpx2.URL pydantic_core.Url sqlalchemy.URL starlette.URL urllib3.Url yarl.URL": _url,
    "pydantic.Secret pydantic.SecretBytes pydantic.SecretStr": lambda _: "**********",
    "asyncpg.Record psycopg2.DictRow sqlite3.Row": lambda row: Pairs(row.keys(), row),
    "sqlalchemy.Row": lambda row: Pairs(row._fields, row),
    "numpy.generic": _numpy_scalar,
    "numpy.float64": float,
    "numpy.str_": str,
    "numpy.bytes_": bytes,
    "numpy.ndarray": _array,
    "numpy.matrix": lambda value: value.A,
    "numpy.mvoid": _record,
    "numpy.MaskedConstant pandas.NAType pandas.NaTType": lambda _: None,
    "numpy.dtype pandas.ExtensionDtype pandas.Interval pandas.Period": str,
    "pandas.DataFrame": _frame,
    "pandas.Series": _series,
    "pandas.ExtensionArray pandas.Index polars.Series": lambda value: Items(_cells(value)),
    "polars.DataFrame": lambda frame: Table(frame.columns, frame.iter_rows()),
    "pyarrow.RecordBatch pyarrow.Table": _arrow_table,
    "pyarrow.Array pyarrow.ChunkedArray": lambda value: Items(_arrow_cells(value)),
    "pyarrow.Scalar": lambda value: value.as_py(),
}
_SIMPLIFIERS = {name: simplify for names, simplify in _GROUPS.items() for name in names.split()}
