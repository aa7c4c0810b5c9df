"""Shares, transfers, keys that expire, sign-in through a provider, and indexes."""

import sqlalchemy as sa
from alembic import op

revision = "0004"
down_revision = "0003"


def upgrade() -> None:
    op.add_column("api_keys", sa.Column("kind", sa.String, nullable=False, server_default="key"))
    op.add_column("api_keys", sa.Column("expires_at", sa.Double))
    unopened = sa.Column("unopened", sa.Boolean, nullable=False, server_default=sa.false())
    op.add_column("workspaces", unopened)
    for flag in ("packing", "spare_volume"):
        op.create_index(f"ix_workspaces_observed_{flag}", "workspaces", ["observed", flag])
    op.create_index(
        "ix_workspaces_owner_id_name", "workspaces", ["owner_id", sa.text("lower(name)"), "number"]
    )
    op.add_column("uptimes", sa.Column("former_owner_id", sa.String))
    op.create_table(
        "shares",
        sa.Column("workspace_id", sa.String, nullable=False),
        sa.Column("user_id", sa.String, nullable=False),
        sa.Column("read_only", sa.Boolean, nullable=False),
        sa.Column("created_at", sa.Double, nullable=False),
        sa.PrimaryKeyConstraint("workspace_id", "user_id", name="pk_shares"),
        sa.ForeignKeyConstraint(["workspace_id"], ["workspaces.id"], "fk_shares_workspace_id"),
        sa.ForeignKeyConstraint(["user_id"], ["users.id"], "fk_shares_user_id"),
        sa.Index("ix_shares_user_id", "user_id"),
    )
    op.create_table(
        "sign_in_codes",
        sa.Column("digest", sa.String, nullable=False),
        sa.Column("user_id", sa.String, nullable=False),
        sa.Column("key_id", sa.String),
        sa.Column("challenge", sa.String, nullable=False),
        sa.Column("expires_at", sa.Double, nullable=False),
        sa.PrimaryKeyConstraint("digest", name="pk_sign_in_codes"),
        sa.ForeignKeyConstraint(["user_id"], ["users.id"], "fk_sign_in_codes_user_id"),
    )
    op.create_table(
        "identities",
        sa.Column("issuer", sa.String, nullable=False),
        sa.Column("subject", sa.String, nullable=False),
        sa.Column("user_id", sa.String, nullable=False),
        sa.PrimaryKeyConstraint("issuer", "subject", name="pk_identities"),
        sa.ForeignKeyConstraint(["user_id"], ["users.id"], "fk_identities_user_id"),
    )
