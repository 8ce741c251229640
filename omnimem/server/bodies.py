"""The bodies of requests. A field has the name of the argument of `Memory` that it becomes."""

import base64
from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field

from omnimem.base.errors import InputError
from omnimem.base.limits import MAX_SERVED
from omnimem.base.types import Attachment, Describe, Turn
from omnimem.server.sources import Allowed

Time = Annotated[str | None, Field(description="ISO 8601. A date covers its whole day.", examples=["2024-03-02"])]
Count = Annotated[int, Field(ge=0, le=MAX_SERVED)]
K = Annotated[int, Field(ge=1, le=MAX_SERVED)]


class Body(BaseModel):
    model_config = ConfigDict(extra="forbid")


class NewMedia(Body):
    """Either the content itself, or a path or URL that the operator has allowed."""

    data: Annotated[str | None, Field(description="Base64.")] = None
    source: str | None = None
    name: str | None = None
    caption: str | None = None

    def attachment(self, allowed: Allowed) -> Attachment:
        if (self.data is None) == (self.source is None):
            raise InputError("Each media item needs either `data`, in base64, or a `source`.")
        try:
            source = self.source if self.source is not None else base64.b64decode(self.data or "", validate=True)
        except ValueError as error:
            raise InputError("A media item's `data` is not base64. Encode the file's bytes alone.") from error
        return allowed.attachment(Attachment(source, self.caption, self.name))


class Changes(Body):
    """Fields that are left out stay as they are."""

    text: str = ""
    at: Time = None
    speaker: str | None = None
    session: str | None = None
    metadata: dict[str, Any] | None = None


class NewTurn(Changes):
    """Something said or shown. Without `at`, it happened now."""

    id: str | None = None
    media: list[NewMedia] = []

    def turn(self, allowed: Allowed) -> Turn:
        return Turn(**{**dict(self), "media": [item.attachment(allowed) for item in self.media]})


class NewFiles(Body):
    """What is said of uploaded files. `modified` has each one's modification time, in seconds of Unix time."""

    text: str = ""
    at: Time = None
    speaker: str | None = None
    modified: list[Annotated[float, Field(ge=0, le=2**33)]] = []


class Filtered(Body):
    k: K = 10
    after: Time = None
    before: Time = None
    as_of: Time = None
    now: Time = None
    modality: str | list[str] | None = None
    speaker: str | None = None
    session: str | None = None
    place: str | None = None
    where: dict[str, Any] | None = None


class Search(Filtered):
    query: str = ""
    media: list[NewMedia] = []


class Question(Filtered):
    question: str


class FollowingQuestion(Question):
    history: Annotated[list[dict[str, Any]], Field(description="The OpenAI-style messages just before it.")] = []
    media: Annotated[list[NewMedia], Field(description="Files that it is about. They are not kept.")] = []


class ContextQuestion(FollowingQuestion):
    max_tokens: Annotated[int, Field(ge=0)] | None = None
    max_media: Annotated[int, Field(ge=0, le=32)] | None = None


class Questions(Filtered):
    questions: Annotated[list[str], Field(max_length=256)]

    def options(self) -> dict[str, Any]:
        return {name: value for name, value in self if name != "questions"}


class Describing(Body):
    describe: Describe | None = None


class NewTurns(Describing):
    turns: list[NewTurn] = []
    messages: Annotated[list[dict[str, Any]], Field(description="OpenAI-style, with media parts.")] = []


class Indexing(Describing):
    """Without paths, unfinished work is finished."""

    paths: list[str] = []
    date_order: Literal["dmy", "mdy", "ymd"] | None = None


class Listed(Body):
    """A relative path with slashes, and a modification time in seconds of Unix time."""

    path: Annotated[str, Field(max_length=4096)]
    modified: Annotated[float, Field(ge=0, le=2**33)] | None = None


class Listing(Body):
    files: list[Listed]


class Unsent(Body):
    source: Annotated[str, Field(max_length=4096)]
    reason: Annotated[str, Field(max_length=512)]


class IndexingUpload(Describing):
    """The files that the client itself `skipped` or `failed` to send are listed in the result with the others."""

    date_order: Literal["dmy", "mdy", "ymd"] | None = None
    skipped: Annotated[list[Unsent], Field(max_length=10_000)] = []
    failed: Annotated[list[Unsent], Field(max_length=10_000)] = []


class Importing(Describing):
    source: str


class Destination(Body):
    folder: str


class Consolidating(Body):
    now: Time = None
    dry_run: bool = False


class Checking(Body):
    repair: bool = False


class Reembedding(Body):
    preset: Annotated[str, Field(pattern=r"^[a-z0-9-]+$")]
    skip_missing: bool = False
