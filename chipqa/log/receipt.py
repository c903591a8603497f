"""What is said of outcomes once they are recorded."""

from pydantic import BaseModel, Field


class Examples(BaseModel):
    unmatched: list[str]
    ambiguous: list[str]


class Receipt(BaseModel):
    recorded: int = Field(description="The matched and the unmatched.")
    matched: int = Field(description="Of one logged chip.")
    unmatched: int = Field(description="Of no logged chip: kept, in case its decision follows.")
    ambiguous: int = Field(description="Could be of several chips: not recorded.")
    examples: Examples
