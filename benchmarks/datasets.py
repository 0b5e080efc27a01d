"""Importing large files, and refusing those that are past a limit. The memory is the whole server's."""

import re
from collections.abc import Iterable, Iterator
from itertools import chain, repeat
from pathlib import Path
from typing import Any

import psutil
import xlsxwriter

from tests.support.server import Server
from tests.support.workbooks import with_sheet

from .steps import Figure, fresh_server, seconds

# What the server may allocate beyond what it has when it starts. An allocation past this fails.
_CAP = 250 * 2**20


def _csv(rows: int, row_bytes: int, answer: str = "answer") -> Iterator[str]:
    question = "question " * ((row_bytes - 27) // 9)
    return chain(["input,output,topic\n"], (f"{question}{n:07},{answer} {n:07},t{n % 7}\n" for n in range(rows)))


def _write(path: Path, parts: Iterable[str]) -> Path:
    with path.open("w") as file:
        file.writelines(parts)
    return path


def _workbook(path: Path, rows: int) -> Path:
    with xlsxwriter.Workbook(path) as book:
        sheet = book.add_worksheet()
        for number, line in enumerate(_csv(rows, 180)):
            sheet.write_row(number, 0, line.strip().split(","))
    return path


def _restart_with_cap(server: Server) -> None:
    server.kill()
    process = psutil.Process(server.start("--no-worker").process.pid)
    process.rlimit(psutil.RLIMIT_DATA, (process.memory_info().data + _CAP,) * 2)


def _import(server: Server, label: str, path: Path, dataset: str, expected: str) -> Iterator[Figure]:
    answer: dict[str, Any] = {}

    def send() -> None:
        with path.open("rb") as file:
            fields = {"datasetName": dataset, "details": True}
            answer.update(
                server.api.post("/api/v1/dataset-imports", files={"file": file}, data=fields, timeout=900).json()
            )

    process = psutil.Process(server.process.pid)
    before = sum(process.cpu_times()[:2])
    elapsed = seconds(send)
    assert expected in (answer.get("summary") or answer["message"]), answer
    peak = re.findall(r"VmHWM:\s*(\d+)", Path(f"/proc/{process.pid}/status").read_text())[0]
    yield Figure(label, elapsed, f"s, {sum(process.cpu_times()[:2]) - before:.1f} s of CPU")
    yield Figure(f"{label}, peak memory so far", int(peak) * 1024 / 1e6, "MB")


def _refusals(server: Server) -> Iterator[Figure]:
    folder = server.folder
    (folder / "cells.xlsx").write_bytes(with_sheet(f"<row>{'<c/>' * 20_000_000}</row>"))
    cases = {
        "60 MB of {} rows": (_write(folder / "a.jsonl", repeat("{}\n" * 1000, 20_000)), "must be an object"),
        "60 MB of {} in an array": (_write(folder / "a.json", ["[", "{}," * 20_000_000]), "must be an object"),
        "20 million empty cells in a row": (folder / "cells.xlsx", "more cells than"),
        "1.1 million rows of CSV": (_write(folder / "a.csv", _csv(1_100_000, 36)), "1,000,000 rows"),
        "1.1 million rows of JSONL": (_write(folder / "b.jsonl", repeat('{"input":1}\n', 1_100_000)), "1,000,000 rows"),
        "a cell of 60 MB": (_write(folder / "b.csv", ['input\n"', "x" * 60_000_000]), "larger than an item"),
    }
    for label, (path, reason) in cases.items():
        yield from _import(server, f"Refusal of {label}", path, "refused", reason)


def dataset_imports() -> Iterator[Figure]:
    with fresh_server("--no-worker") as server:
        file = server.folder / "rows.csv"
        _restart_with_cap(server)
        yield from _refusals(server)
        _restart_with_cap(server)
        _write(file, _csv(100_000, 180))
        yield from _import(server, "Import of 18 MB, 100,000 rows", file, "small", "100,000 new")
        _write(file, _csv(100_000, 180, "better"))
        yield from _import(server, "The same with every row corrected", file, "small", "100,000 changed")
        book = _workbook(server.folder / "rows.xlsx", 50_000)
        yield from _import(server, "Import of a workbook of 50,000 rows", book, "book", "50,000 new")
        _restart_with_cap(server)
        _write(file, _csv(400_000, 450))
        yield from _import(server, "Import of 180 MB, 400,000 rows", file, "large", "400,000 new")
