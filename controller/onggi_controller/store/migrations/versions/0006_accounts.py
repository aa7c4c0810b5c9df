"""Whom each stretch of a run counts for, and the tags that a former owner knew."""

import sqlalchemy as sa
from alembic import op

revision = "0006"
down_revision = "0005"


def upgrade() -> None:
    op.create_table(
        "run_accounts",
        sa.Column("number", sa.Integer, nullable=False),
        sa.Column("run_id", sa.String, nullable=False),
        sa.Column("user_id", sa.String, nullable=False),
        sa.Column("first_token", sa.BigInteger, nullable=False),
        sa.Column("last_token", sa.BigInteger),
        sa.Column("ended_at", sa.Double),
        sa.Column("former_tags", sa.JSON),
        sa.PrimaryKeyConstraint("number", name="pk_run_accounts"),
        sa.ForeignKeyConstraint(["run_id"], ["runs.id"], "fk_run_accounts_run_id"),
        sa.ForeignKeyConstraint(["user_id"], ["users.id"], "fk_run_accounts_user_id"),
    )
    for column in ("run_id", "user_id"):
        op.create_index(f"ix_run_accounts_{column}", "run_accounts", [column])
    op.add_column("uptimes", sa.Column("former_tags", sa.JSON))
    # The tags at the time of an earlier transfer are not known, so the present ones stand in.
    op.execute(
        """UPDATE uptimes SET former_tags = (SELECT tags FROM workspaces WHERE id = workspace_id)
        WHERE former_owner_id IS NOT NULL"""
    )
    op.execute(
        """INSERT INTO run_accounts (run_id, user_id, first_token, former_tags)
        SELECT runs.id, runs.owner_id, 0, (
            SELECT former_tags FROM uptimes
            WHERE workspace_id = runs.workspace_id AND former_owner_id = runs.owner_id LIMIT 1
        ) FROM runs"""
    )
