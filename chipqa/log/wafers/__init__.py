"""The wafer step on logged chips: its decisions, its holds and its maps."""

from chipqa.log.wafers.scopes import Scope
from chipqa.log.wafers.screening import screen_lot, screen_wafer

__all__ = ["Scope", "screen_lot", "screen_wafer"]
