"""From one returned chip to the screens that would have stopped it, and the dies like it."""

from chipqa.monitoring.trace.finding import Wanted
from chipqa.monitoring.trace.tracing import trace
