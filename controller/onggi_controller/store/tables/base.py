"""The base class of every table."""

from typing import Any, ClassVar

from sqlalchemy import (
    JSON,
    Double,
    MetaData,
)
from sqlalchemy.orm import DeclarativeBase


class Base(DeclarativeBase):
    # SQLite alters a table by copying it, which needs every constraint to have a name.
    metadata = MetaData(
        naming_convention={
            "pk": "pk_%(table_name)s",
            "fk": "fk_%(table_name)s_%(column_0_name)s",
            "uq": "uq_%(table_name)s_%(column_0_N_name)s",
            "ix": "ix_%(table_name)s_%(column_0_N_name)s",
        }
    )
    type_annotation_map: ClassVar = {
        float: Double,
        dict[str, Any]: JSON,
        list[str]: JSON,
    }
