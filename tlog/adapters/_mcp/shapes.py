"""The tools' arguments and results. Models read the descriptions."""

from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, Field

_Name = Annotated[str, Field(description="An entity's exact name")]
_Writer = Annotated[str, Field(description="Who signed it in the log")]
_TIME = "RFC 3339, a date, '3d ago', or '@N' for when the log had N entries"


class Shape(BaseModel):
    model_config = ConfigDict(strict=True)


class Entity(Shape):
    name: str = Field(description="What it is called; other tools find it by this")
    entityType: str = Field(description="What sort of thing it is, such as person or project")
    observations: list[str] = Field(description="What is known of it, one fact to a string")


class Relation(Shape):
    source: str = Field(alias="from", description="The entity that is the subject")
    to: str = Field(description="The entity that is the object")
    relationType: str = Field(description="What the subject does to the object, such as works_at")


class Addition(Shape):
    entityName: _Name
    contents: list[str] = Field(description="The facts to remember")


class Deletion(Shape):
    entityName: _Name
    observations: list[str] = Field(description="The facts to drop, word for word")


# Arguments


class Nothing(Shape):
    pass


class Entities(Shape):
    entities: list[Entity]


class Relations(Shape):
    relations: list[Relation]


class Additions(Shape):
    observations: list[Addition]


class Deletions(Shape):
    deletions: list[Deletion]


class EntityNames(Shape):
    entityNames: list[_Name]


class Names(Shape):
    names: list[_Name]


class Search(Shape):
    query: str = Field(description="Text to look for, in any case")


class OneName(Shape):
    name: _Name


class Moment(Shape):
    at: str = Field(min_length=1, description=_TIME)


class Claim(Shape):
    name: str | None = Field(default=None, description="An entity's exact name; leave it out for the whole graph")
    at: str | None = Field(default=None, min_length=1, description=f"{_TIME}; leave it out for now")


# Results


class _Credited(Shape):
    writer: _Writer
    imported: bool = Field(default=False, description="Its writer copied it from a file, and is not its author")
    conflict: bool = Field(default=False, description="Writers disagree on it; every side is shown")


class ShownEntity(Entity, _Credited):
    observationWriters: list[str] = Field(description="Who signed each observation, in the same order")


class ShownRelation(Relation, _Credited):
    pass


class ShownEntities(Shape):
    entities: list[ShownEntity]


class ShownRelations(Shape):
    relations: list[ShownRelation]


class ShownGraph(ShownEntities, ShownRelations):
    pass


class Added(Shape):
    entityName: str
    addedObservations: list[str]
    writer: _Writer


class AllAdded(Shape):
    results: list[Added]


class Deleted(Shape):
    success: bool
    message: str
    writer: _Writer


class History(Shape):
    changes: list[dict[str, Any]]


class Proofs(Shape):
    proofs: list[dict[str, Any]]
