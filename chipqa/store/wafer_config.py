"""The wafer step and the limits of holds, as an artifact holds them."""

from chipqa.store.section import Section


class WaferConfig(Section):
    pass
