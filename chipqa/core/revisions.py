"""Which training datalogs show the test program as it now runs in production."""

from collections.abc import Iterable

from chipqa.core.identity import Datalog
from chipqa.core.text import natural_order


def in_production(datalogs: Iterable[Datalog]) -> list[Datalog]:
    """The datalogs of production runs, or all of them if the tester marks none so."""
    datalogs = list(datalogs)
    if any(datalog.mode == "P" for datalog in datalogs):
        return [datalog for datalog in datalogs if datalog.mode in ("P", None)]
    return datalogs


def of_newest_revisions(datalogs: Iterable[Datalog]) -> list[Datalog]:
    """The datalogs of each program's newest revision: at each step, the last to come into use."""
    datalogs, first_used = list(datalogs), dict[tuple[str | None, str | None], dict[str, int]]()
    for each in sorted(in_production(datalogs), key=lambda each: each.started):
        if each.revision:
            revisions = first_used.setdefault((each.step, each.program), {})
            revisions.setdefault(each.revision, each.started)
    newest = {
        program: max(revisions, key=lambda name: (revisions[name], natural_order(name)))
        for program, revisions in first_used.items()
    }
    return [
        each
        for each in datalogs
        if not each.revision
        or each.revision == newest.get((each.step, each.program), each.revision)
    ]
