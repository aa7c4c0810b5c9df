"""Runs, tags, usage, and what the stock client needs."""

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    op.add_column("api_keys", sa.Column("registered_by", sa.String))
    op.add_column(
        "workspaces",
        sa.Column("stock_client", sa.Boolean, nullable=False, server_default=sa.false()),
    )
    op.add_column("workspaces", sa.Column("tags", sa.JSON, nullable=False, server_default="{}"))
    op.add_column(
        "workspaces", sa.Column("run_hosts", sa.JSON, nullable=False, server_default="[]")
    )
    op.create_table(
        "runs",
        sa.Column("number", sa.Integer, nullable=False),
        sa.Column("id", sa.String, nullable=False),
        sa.Column("owner_id", sa.String, nullable=False),
        sa.Column("workspace_id", sa.String, nullable=False),
        sa.Column("workspace_name", sa.String, nullable=False),
        sa.Column("request", sa.JSON, nullable=False),
        sa.Column("started_at", sa.Double, nullable=False),
        sa.Column("finished_at", sa.Double),
        sa.Column("status", sa.String, nullable=False),
        sa.Column("reason", sa.String, nullable=False),
        sa.Column("note", sa.String, nullable=False),
        sa.Column("turns", sa.Integer, nullable=False),
        sa.Column("tokens", sa.BigInteger, nullable=False),
        sa.Column("exit_code", sa.Integer),
        sa.Column("conversation", sa.String),
        sa.Column("removed", sa.Boolean, nullable=False),
        sa.Column("leg", sa.Integer, nullable=False),
        sa.Column("expected_until", sa.Double, nullable=False),
        sa.Column("following", sa.Boolean, nullable=False),
        sa.Column("position", sa.BigInteger, nullable=False),
        sa.Column("events", sa.Integer, nullable=False),
        sa.Column("log_bytes", sa.Integer, nullable=False),
        sa.Column("log_cut", sa.Boolean, nullable=False),
        sa.Column("deleted", sa.Boolean, nullable=False),
        sa.PrimaryKeyConstraint("number", name="pk_runs"),
        sa.ForeignKeyConstraint(["owner_id"], ["users.id"], "fk_runs_owner_id"),
        sa.ForeignKeyConstraint(["workspace_id"], ["workspaces.id"], "fk_runs_workspace_id"),
        sa.UniqueConstraint("id", name="uq_runs_id"),
        sa.Index("ix_runs_owner_id_number", "owner_id", "number"),
        sa.Index("ix_runs_workspace_id", "workspace_id"),
        sa.Index("ix_runs_following", "following"),
    )
    op.create_table(
        "run_tags",
        sa.Column("run_id", sa.String, nullable=False),
        sa.Column("key", sa.String, nullable=False),
        sa.Column("value", sa.String, nullable=False),
        sa.PrimaryKeyConstraint("run_id", "key", name="pk_run_tags"),
        sa.ForeignKeyConstraint(["run_id"], ["runs.id"], "fk_run_tags_run_id"),
    )
    op.create_table(
        "run_events",
        sa.Column("run_id", sa.String, nullable=False),
        sa.Column("number", sa.Integer, nullable=False),
        sa.Column("log_bytes", sa.Integer, nullable=False),
        sa.Column("line", sa.String, nullable=False),
        sa.PrimaryKeyConstraint("run_id", "number", name="pk_run_events"),
        sa.ForeignKeyConstraint(["run_id"], ["runs.id"], "fk_run_events_run_id"),
    )
    op.create_table(
        "run_patches",
        sa.Column("run_id", sa.String, nullable=False),
        sa.Column("content", sa.LargeBinary, nullable=False),
        sa.PrimaryKeyConstraint("run_id", name="pk_run_patches"),
        sa.ForeignKeyConstraint(["run_id"], ["runs.id"], "fk_run_patches_run_id"),
    )
    op.create_table(
        "token_uses",
        sa.Column("run_id", sa.String, nullable=False),
        sa.Column("minute", sa.Integer, nullable=False),
        sa.Column("tokens", sa.BigInteger, nullable=False),
        sa.PrimaryKeyConstraint("run_id", "minute", name="pk_token_uses"),
        sa.ForeignKeyConstraint(["run_id"], ["runs.id"], "fk_token_uses_run_id"),
    )
    op.create_table(
        "uptimes",
        sa.Column("number", sa.Integer, nullable=False),
        sa.Column("workspace_id", sa.String, nullable=False),
        sa.Column("instance", sa.String, nullable=False),
        sa.Column("started_at", sa.Double, nullable=False),
        sa.Column("seen_at", sa.Double, nullable=False),
        sa.Column("ongoing", sa.Boolean, nullable=False),
        sa.PrimaryKeyConstraint("number", name="pk_uptimes"),
        sa.ForeignKeyConstraint(["workspace_id"], ["workspaces.id"], "fk_uptimes_workspace_id"),
        sa.Index("ix_uptimes_workspace_id", "workspace_id"),
    )
