"""Hibernation, snapshots and archives."""

import time

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"


def upgrade() -> None:
    for column in (
        sa.Column("held_awake_by", sa.JSON, nullable=False, server_default="[]"),
        sa.Column("last_active_at", sa.Double, nullable=False, server_default="0"),
        sa.Column("stopped_at", sa.Double),
        sa.Column("packing", sa.Boolean, nullable=False, server_default=sa.false()),
        sa.Column("archiving", sa.String, nullable=False, server_default=""),
        sa.Column("restore_from", sa.String, nullable=False, server_default=""),
        sa.Column("spare_volume", sa.Boolean, nullable=False, server_default=sa.false()),
    ):
        op.add_column("workspaces", column)
    # Nobody measured idleness before, so it counts from the upgrade.
    for statement in (
        "UPDATE workspaces SET last_active_at = :now",
        "UPDATE workspaces SET stopped_at = :now WHERE observed = 'hibernated'",
    ):
        op.execute(sa.text(statement).bindparams(now=time.time()))
    op.create_table(
        "snapshots",
        sa.Column("id", sa.String, nullable=False),
        sa.Column("owner_id", sa.String, nullable=False),
        sa.Column("name", sa.String, nullable=False),
        sa.Column("source_id", sa.String),
        sa.Column("held_for", sa.String),
        sa.Column("status", sa.String, nullable=False),
        sa.Column("message", sa.String, nullable=False),
        sa.Column("attempts", sa.Integer, nullable=False),
        sa.Column("key", sa.String, nullable=False),
        sa.Column("sha256", sa.String, nullable=False),
        sa.Column("size_bytes", sa.BigInteger, nullable=False),
        sa.Column("contents", sa.JSON, nullable=False),
        sa.Column("created_at", sa.Double, nullable=False),
        sa.Column("touched_at", sa.Double, nullable=False),
        sa.PrimaryKeyConstraint("id", name="pk_snapshots"),
        sa.ForeignKeyConstraint(["owner_id"], ["users.id"], "fk_snapshots_owner_id"),
        *(
            sa.Index(f"ix_snapshots_{column}", column)
            for column in ("owner_id", "source_id", "held_for", "status", "key")
        ),
    )
    op.create_table(
        "snapshot_litter",
        sa.Column("key", sa.String, nullable=False),
        sa.Column("due_at", sa.Double, nullable=False),
        sa.PrimaryKeyConstraint("key", name="pk_snapshot_litter"),
    )
