"""Talks to a portal through its public API alone. Needs no Django."""

from space_client.client import AsyncClient, Client
from space_client.errors import ApiError, ClientError, RunFailed, Unreachable
from space_client.results import (
    Backend,
    Bisection,
    CellError,
    CellResult,
    Change,
    CommandRecord,
    CommandResult,
    Context,
    Credential,
    Entry,
    Event,
    Fold,
    Folds,
    Grant,
    Output,
    Result,
    Rewound,
    SessionInfo,
    Snapshot,
    Table,
    Template,
    ToolAnswer,
)
from space_client.session import AsyncSession, Session

__all__ = [
    "ApiError", "AsyncClient", "AsyncSession", "Backend", "Bisection", "CellError", "CellResult", "Change",
    "Client", "ClientError", "CommandRecord", "CommandResult", "Context", "Credential", "Entry", "Event",
    "Fold", "Folds", "Grant", "Output", "Result", "Rewound", "RunFailed", "Session", "SessionInfo",
    "Snapshot", "Table", "Template", "ToolAnswer", "Unreachable",
]  # fmt: skip
