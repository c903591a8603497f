"""What a healthy line looks like, as training saw it: the yardstick of the alarms."""

from service.store.section import Section


class Baseline(Section):
    wafers: int  # that training saw
