"""chipqa: decides from its test scores whether a microchip passes QA."""

from chipqa.core.chips import Chips
from chipqa.core.errors import InputError
from chipqa.library import TrainedModel, compare, load, open_log, read, train

__version__ = "0.4.0.dev0"
__all__ = ["Chips", "InputError", "TrainedModel", "compare", "load", "open_log", "read", "train"]
