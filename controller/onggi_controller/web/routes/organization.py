"""The protocol's quota and template routes."""

from fastapi import APIRouter, Depends

from onggi_controller.store import organizations, quotas
from onggi_controller.web.auth.access import Caller, TheContext, check_organization
from onggi_controller.web.routes.kimchi import ORGANIZATION_PREFIX
from onggi_controller.web.routes.pagination import MAX_PAGE, Cursor, Limit
from onggi_schema.api.control import QuotaUsage, TemplateRecord, TemplateRecords, Usage

router = APIRouter(
    prefix=ORGANIZATION_PREFIX, tags=["Control"], dependencies=[Depends(check_organization)]
)

_NAMES = {
    "count": "sandboxes",
    "cpu_millicores": "cpu_millicores",
    "memory_bytes": "ram_bytes",
    "disk_bytes": "pvc_size_bytes",
}


@router.get("/quotas:usage", response_model_exclude_none=True)
async def quota_usage(caller: Caller, context: TheContext) -> QuotaUsage:
    of_organization, of_user = (
        Usage(
            **{f"current_{_NAMES[kind]}": amount for kind, amount in used.items()},
            **{f"max_{_NAMES[kind]}": amount for kind, amount in limits.items()},
        )
        for used, limits in await context.store.read(quotas.usage_and_limits, caller.user_id)
    )
    return QuotaUsage(org_usage=of_organization, user_usage=of_user)


@router.get("/workspace-templates")
async def list_templates(
    caller: Caller, context: TheContext, limit: Limit = MAX_PAGE, cursor: Cursor = ""
) -> TemplateRecords:
    rows = await context.store.read(organizations.templates, caller.user.organization_id, cursor)
    items = [TemplateRecord.model_validate(row, from_attributes=True) for row in rows[:limit]]
    return TemplateRecords(items=items, next_page_cursor=items[-1].id if rows[limit:] else "")
