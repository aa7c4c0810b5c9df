"""The trash, and the processes that a stop ended."""

import sqlalchemy as sa
from alembic import op

revision = "0005"
down_revision = "0004"


def upgrade() -> None:
    for column in (
        sa.Column("deleted_at", sa.Double),
        sa.Column("disposable", sa.Boolean, nullable=False, server_default=sa.false()),
        sa.Column("restores", sa.Integer, nullable=False, server_default="0"),
        sa.Column("processes", sa.JSON, nullable=False, server_default="[]"),
    ):
        op.add_column("workspaces", column)
    for columns in (["desired", "deleted_at"], ["desired", "owner_id", "deleted_at"]):
        op.create_index(f"ix_workspaces_{'_'.join(columns)}", "workspaces", columns)
