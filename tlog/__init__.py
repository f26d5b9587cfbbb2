"""memory-tlog: an append-only transparency log for the writes that AI agents make to their memory.

The names below are the whole public interface. Every module and attribute that starts with `_` is private.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from tlog._client.admin import Writer
    from tlog._client.aio import AsyncBatch, AsyncLog, open_async
    from tlog._client.batch import Batch
    from tlog._client.closing import Closing
    from tlog._client.departures import Departures
    from tlog._client.diff import Difference
    from tlog._client.forgetting import ErasePlan, Erasure, Grave
    from tlog._client.importing import Imported
    from tlog._client.log import Head, Listing, Log
    from tlog._client.offline import judge, verify
    from tlog._client.opening import open
    from tlog._client.provenance import Line, Trace
    from tlog._client.proving import Evidence
    from tlog._client.receipt import Receipt
    from tlog._client.retention import Hold, Rule
    from tlog._client.revert import RevertPlan
    from tlog._client.sweeping import Sweep
    from tlog._errors import (
        BadInput,
        Conflict,
        Deferred,
        Error,
        Misbehaviour,
        NotFound,
        NotPermitted,
        Unavailable,
        UpgradeNeeded,
        VerificationFailed,
    )
    from tlog._memory.judge import Verdict
    from tlog._memory.verified import Verified
    from tlog._memory.versions import Decision, Memory, Version
else:  # each is loaded when it is first used, so that a daemon, or `tlog --help`, starts without the client
    _NAMES = {
        "_client.admin": "Writer",
        "_client.aio": "AsyncBatch AsyncLog open_async",
        "_client.batch": "Batch",
        "_client.closing": "Closing",
        "_client.departures": "Departures",
        "_client.diff": "Difference",
        "_client.forgetting": "ErasePlan Erasure Grave",
        "_client.importing": "Imported",
        "_client.log": "Head Listing Log",
        "_client.offline": "judge verify",
        "_client.opening": "open",
        "_client.provenance": "Line Trace",
        "_client.proving": "Evidence",
        "_client.receipt": "Receipt",
        "_client.retention": "Hold Rule",
        "_client.revert": "RevertPlan",
        "_client.sweeping": "Sweep",
        "_errors": "BadInput Conflict Deferred Error Misbehaviour NotFound "
        "NotPermitted Unavailable UpgradeNeeded VerificationFailed",
        "_memory.judge": "Verdict",
        "_memory.verified": "Verified",
        "_memory.versions": "Decision Memory Version",
    }
    _MODULES = {name: module for module, names in _NAMES.items() for name in names.split()}

    def __getattr__(name: str) -> Any:
        if name not in _MODULES:
            raise AttributeError(f"module 'tlog' has no attribute {name!r}")
        return globals().setdefault(name, getattr(import_module(f"tlog.{_MODULES[name]}"), name))

    def __dir__() -> list[str]:
        return sorted({*globals(), *_MODULES})


__all__ = [
    "AsyncBatch",
    "AsyncLog",
    "BadInput",
    "Batch",
    "Closing",
    "Conflict",
    "Decision",
    "Deferred",
    "Departures",
    "Difference",
    "ErasePlan",
    "Erasure",
    "Error",
    "Evidence",
    "Grave",
    "Head",
    "Hold",
    "Imported",
    "Line",
    "Listing",
    "Log",
    "Memory",
    "Misbehaviour",
    "NotFound",
    "NotPermitted",
    "Receipt",
    "RevertPlan",
    "Rule",
    "Sweep",
    "Trace",
    "Unavailable",
    "UpgradeNeeded",
    "Verdict",
    "VerificationFailed",
    "Verified",
    "Version",
    "Writer",
    "judge",
    "open",
    "open_async",
    "verify",
]
