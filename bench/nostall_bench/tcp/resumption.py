# SPDX-License-Identifier: GPL-2.0-only
"""Continuing a TCP result with the cells that it lacks."""

from dataclasses import fields

from nostall_bench import schema
from nostall_bench.harness import CannotContinueError
from nostall_bench.records import Result
from nostall_bench.tcp.rows import Row
from nostall_bench.tcp.runs import Run
from nostall_bench.tcp.settings import Cell, TcpSettings


def resume(asked: TcpSettings, earlier: Result[Run]) -> tuple[TcpSettings, TcpSettings]:
    planned = TcpSettings.of(earlier).cells
    done = schema.read(list[Cell], [run["cell"] for run in earlier["runs"]], "cells")
    known = {field.name for field in fields(Row)}
    if any(run["cell"]["row"].keys() - known for run in earlier["runs"]):
        raise CannotContinueError("a later release wrote it")
    rows = {cell.row.name: (cell.row, cell.limit) for cell in done}
    for cell in asked.cells:
        if rows.get(cell.row.name) not in (None, (cell.row, cell.limit)):
            raise CannotContinueError(f"its row {cell.row.name} had other settings")
    whole = {cell.name: cell for cell in (*planned, *asked.cells)}
    remaining = [cell for cell in asked.cells if cell not in done]
    return TcpSettings(remaining), TcpSettings(list(whole.values()))
