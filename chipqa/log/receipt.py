"""What is said of outcomes once they are recorded."""

from enum import IntEnum

from pydantic import BaseModel, Field


class Verdict(IntEnum):
    """What an outcome says of a chip. Of several, the greatest holds."""

    none = 0  # or only an ambiguous one
    good = 1
    returned = 2  # bad, and found among all that were shipped
    bad = 3


class Examples(BaseModel):
    unmatched: list[str]
    ambiguous: list[str]


class Receipt(BaseModel):
    recorded: int = Field(description="The matched and the unmatched.")
    matched: int = Field(description="Of one logged chip.")
    unmatched: int = Field(description="Of no logged chip: kept, in case its decision follows.")
    ambiguous: int = Field(description="Could be of several chips, and so counts for none.")
    conflicting: int = Field(description="Matched and good, but of a chip that stays bad.")
    examples: Examples
