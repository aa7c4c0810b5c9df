"""Accounts, templates, workspaces, sessions and leases."""

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None


def upgrade() -> None:
    op.create_table(
        "organizations",
        sa.Column("id", sa.String, nullable=False),
        sa.Column("name", sa.String, nullable=False),
        sa.Column("defaults", sa.JSON, nullable=False),
        sa.Column("quota", sa.JSON, nullable=False),
        sa.Column("user_quota", sa.JSON, nullable=False),
        sa.PrimaryKeyConstraint("id", name="pk_organizations"),
        sa.UniqueConstraint("name", name="uq_organizations_name"),
    )
    op.create_table(
        "users",
        sa.Column("id", sa.String, nullable=False),
        sa.Column("organization_id", sa.String, nullable=False),
        sa.Column("name", sa.String, nullable=False),
        sa.Column("quota", sa.JSON, nullable=False),
        sa.PrimaryKeyConstraint("id", name="pk_users"),
        sa.ForeignKeyConstraint(
            ["organization_id"], ["organizations.id"], "fk_users_organization_id"
        ),
        sa.UniqueConstraint("organization_id", "name", name="uq_users_organization_id_name"),
    )
    op.create_table(
        "api_keys",
        sa.Column("id", sa.String, nullable=False),
        sa.Column("user_id", sa.String, nullable=False),
        sa.Column("digest", sa.String, nullable=False),
        sa.Column("created_at", sa.Double, nullable=False),
        sa.Column("revoked_at", sa.Double),
        sa.PrimaryKeyConstraint("id", name="pk_api_keys"),
        sa.ForeignKeyConstraint(["user_id"], ["users.id"], "fk_api_keys_user_id"),
        sa.UniqueConstraint("digest", name="uq_api_keys_digest"),
    )
    op.create_table(
        "workspaces",
        sa.Column("number", sa.Integer, nullable=False),
        sa.Column("id", sa.String, nullable=False),
        sa.Column("sandbox_id", sa.String, nullable=False),
        sa.Column("owner_id", sa.String),
        sa.Column("name", sa.String, nullable=False),
        sa.Column("directory", sa.String),
        sa.Column("created_at", sa.Double, nullable=False),
        sa.Column("spec", sa.JSON, nullable=False),
        sa.Column("cpu_millicores", sa.BigInteger, nullable=False),
        sa.Column("memory_bytes", sa.BigInteger, nullable=False),
        sa.Column("disk_bytes", sa.BigInteger, nullable=False),
        sa.Column("agent_dependencies", sa.JSON, nullable=False),
        sa.Column("agent_problem", sa.String, nullable=False),
        sa.Column("model_hosts", sa.JSON, nullable=False),
        sa.Column("git_hosts", sa.JSON, nullable=False),
        sa.Column("git_logins", sa.JSON, nullable=False),
        sa.Column("blocked", sa.JSON, nullable=False),
        sa.Column("grants", sa.JSON, nullable=False),
        sa.Column("used", sa.Boolean, nullable=False),
        sa.Column("desired", sa.String, nullable=False),
        sa.Column("generation", sa.Integer, nullable=False),
        sa.Column("observed", sa.String, nullable=False),
        sa.Column("observed_generation", sa.Integer, nullable=False),
        sa.Column("message", sa.String, nullable=False),
        sa.Column("starting_since", sa.Double, nullable=False),
        sa.Column("start_attempts", sa.Integer, nullable=False),
        sa.Column("has_volume", sa.Boolean, nullable=False),
        sa.Column("proven_instance", sa.String, nullable=False),
        sa.Column("configuration_digest", sa.String, nullable=False),
        sa.Column("briefing_digest", sa.String, nullable=False),
        sa.Column("last_stop", sa.String, nullable=False),
        sa.Column("install_phase", sa.String, nullable=False),
        sa.Column("install_until", sa.Double, nullable=False),
        sa.PrimaryKeyConstraint("number", name="pk_workspaces"),
        sa.ForeignKeyConstraint(["owner_id"], ["users.id"], "fk_workspaces_owner_id"),
        sa.UniqueConstraint("id", name="uq_workspaces_id"),
        sa.UniqueConstraint("sandbox_id", name="uq_workspaces_sandbox_id"),
        sa.Index("ix_workspaces_owner_id_number", "owner_id", "number"),
        sa.Index("ix_workspaces_observed_desired", "observed", "desired"),
    )
    op.create_table(
        "sessions",
        sa.Column("workspace_id", sa.String, nullable=False),
        sa.Column("name", sa.String, nullable=False),
        sa.Column("request", sa.JSON, nullable=False),
        sa.Column("exit_code", sa.Integer),
        sa.Column("out_of_memory", sa.Boolean, nullable=False),
        sa.Column("agent_running", sa.Boolean),
        sa.Column("started_at", sa.Double, nullable=False),
        sa.Column("last_activity_at", sa.Double, nullable=False),
        sa.Column("finished_at", sa.Double),
        sa.PrimaryKeyConstraint("workspace_id", "name", name="pk_sessions"),
        sa.ForeignKeyConstraint(["workspace_id"], ["workspaces.id"], "fk_sessions_workspace_id"),
    )
    op.create_table(
        "templates",
        sa.Column("id", sa.String, nullable=False),
        sa.Column("organization_id", sa.String, nullable=False),
        sa.Column("name", sa.String, nullable=False),
        sa.Column("description", sa.String, nullable=False),
        sa.Column("spec", sa.JSON, nullable=False),
        sa.PrimaryKeyConstraint("id", name="pk_templates"),
        sa.ForeignKeyConstraint(
            ["organization_id"], ["organizations.id"], "fk_templates_organization_id"
        ),
        sa.UniqueConstraint("organization_id", "name", name="uq_templates_organization_id_name"),
    )
    op.create_table(
        "leases",
        sa.Column("sandbox_id", sa.String, nullable=False),
        sa.Column("holder", sa.String, nullable=False),
        sa.Column("until", sa.Double, nullable=False),
        sa.PrimaryKeyConstraint("sandbox_id", name="pk_leases"),
    )
    op.create_table(
        "audit_events",
        sa.Column("number", sa.Integer, nullable=False),
        sa.Column("time", sa.Double, nullable=False),
        sa.Column("user_id", sa.String, nullable=False),
        sa.Column("action", sa.String, nullable=False),
        sa.Column("workspace_id", sa.String),
        sa.Column("details", sa.JSON, nullable=False),
        sa.PrimaryKeyConstraint("number", name="pk_audit_events"),
        sa.ForeignKeyConstraint(["user_id"], ["users.id"], "fk_audit_events_user_id"),
    )
    op.create_table(
        "egress_decisions",
        sa.Column("workspace_id", sa.String, nullable=False),
        sa.Column("number", sa.BigInteger, nullable=False),
        sa.Column("mark", sa.String, nullable=False),
        sa.Column("entry", sa.JSON, nullable=False),
        sa.PrimaryKeyConstraint("workspace_id", "number", name="pk_egress_decisions"),
        sa.ForeignKeyConstraint(
            ["workspace_id"], ["workspaces.id"], "fk_egress_decisions_workspace_id"
        ),
        sa.UniqueConstraint("workspace_id", "mark", name="uq_egress_decisions_workspace_id_mark"),
    )
    op.create_table(
        "secrets",
        sa.Column("id", sa.String, nullable=False),
        sa.Column("owner_id", sa.String, nullable=False),
        sa.Column("workspace_id", sa.String),
        sa.Column("name", sa.String, nullable=False),
        sa.Column("hosts", sa.JSON, nullable=False),
        sa.Column("kind", sa.String, nullable=False),
        sa.Column("git_user", sa.String),
        sa.Column("in_environment", sa.Boolean, nullable=False),
        sa.Column("sealed", sa.String, nullable=False),
        sa.Column("updated_at", sa.Double, nullable=False),
        sa.PrimaryKeyConstraint("id", name="pk_secrets"),
        sa.ForeignKeyConstraint(["owner_id"], ["users.id"], "fk_secrets_owner_id"),
        sa.ForeignKeyConstraint(["workspace_id"], ["workspaces.id"], "fk_secrets_workspace_id"),
        sa.Index("ix_secrets_owner_id", "owner_id"),
        sa.Index("ix_secrets_workspace_id", "workspace_id"),
    )
    op.create_table(
        "secret_loans",
        sa.Column("workspace_id", sa.String, nullable=False),
        sa.Column("secret_id", sa.String, nullable=False),
        sa.PrimaryKeyConstraint("workspace_id", "secret_id", name="pk_secret_loans"),
        sa.ForeignKeyConstraint(
            ["workspace_id"], ["workspaces.id"], "fk_secret_loans_workspace_id"
        ),
        sa.ForeignKeyConstraint(["secret_id"], ["secrets.id"], "fk_secret_loans_secret_id"),
        sa.Index("ix_secret_loans_secret_id", "secret_id"),
    )
