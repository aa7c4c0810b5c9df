"""The table of shares. A workspace's owner has no row in it."""

import time

from sqlalchemy import ForeignKey
from sqlalchemy.orm import Mapped, mapped_column, relationship

from onggi_controller.store.tables.accounts import User
from onggi_controller.store.tables.base import Base
from onggi_schema.api.sharing import Role


class Share(Base):
    __tablename__ = "shares"

    workspace_id: Mapped[str] = mapped_column(ForeignKey("workspaces.id"), primary_key=True)
    user_id: Mapped[str] = mapped_column(ForeignKey("users.id"), primary_key=True, index=True)
    read_only: Mapped[bool]
    created_at: Mapped[float] = mapped_column(default=time.time)

    user: Mapped[User] = relationship(lazy="joined", innerjoin=True)

    @property
    def role(self) -> Role:
        return "watcher" if self.read_only else "guest"
