# SPDX-License-Identifier: GPL-2.0-only
"""Continuing a TCP result with the cells that it lacks."""

from nostall_bench.harness import CannotContinueError
from nostall_bench.records import Result
from nostall_bench.tcp.settings import TcpSettings


def resume(asked: TcpSettings, earlier: Result) -> tuple[TcpSettings, TcpSettings]:
    try:
        planned = TcpSettings.from_json(**earlier["settings"]).cells
        done = TcpSettings.from_json([run["cell"] for run in earlier["runs"]]).cells
    except (LookupError, TypeError):
        raise CannotContinueError("it is not a TCP result of this release") from None
    rows = {cell.row.name: (cell.row, cell.limit) for cell in done}
    for cell in asked.cells:
        if rows.get(cell.row.name) not in (None, (cell.row, cell.limit)):
            raise CannotContinueError(f"its row {cell.row.name} had other settings")
    whole = {cell.name: cell for cell in (*planned, *asked.cells)}
    remaining = [cell for cell in asked.cells if cell not in done]
    return TcpSettings(remaining), TcpSettings(list(whole.values()))
