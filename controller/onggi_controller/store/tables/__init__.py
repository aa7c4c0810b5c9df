"""The tables, as SQLAlchemy models. Changing one needs a migration. Times are Unix seconds."""

from onggi_controller.store.tables.accounts import (
    ApiKey,
    AuditEvent,
    Identity,
    NamedTemplate,
    Organization,
    SignInCode,
    User,
)
from onggi_controller.store.tables.base import Base
from onggi_controller.store.tables.runs import (
    Run,
    RunAccount,
    RunEvent,
    RunPatch,
    RunTag,
    TokenUse,
    Uptime,
)
from onggi_controller.store.tables.secrets import Secret, SecretPermission
from onggi_controller.store.tables.shares import Share
from onggi_controller.store.tables.snapshots import Garbage, Snapshot
from onggi_controller.store.tables.workspaces import (
    IN_TRASH,
    VISIBLE,
    EgressDecision,
    InstallPhase,
    Lease,
    Session,
    Workspace,
)

__all__ = [
    "IN_TRASH",
    "VISIBLE",
    "ApiKey",
    "AuditEvent",
    "Base",
    "EgressDecision",
    "Garbage",
    "Identity",
    "InstallPhase",
    "Lease",
    "NamedTemplate",
    "Organization",
    "Run",
    "RunAccount",
    "RunEvent",
    "RunPatch",
    "RunTag",
    "Secret",
    "SecretPermission",
    "Session",
    "Share",
    "SignInCode",
    "Snapshot",
    "TokenUse",
    "Uptime",
    "User",
    "Workspace",
]
