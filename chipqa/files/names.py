"""What a column's name says about its role."""

import re
import unicodedata
from enum import StrEnum
from functools import lru_cache

from chipqa.files.cells import fold


class Role(StrEnum):
    label = "a label"
    bin = "a bin"
    time = "a time"
    coordinate = "a coordinate"
    site = "a site"
    identifier = "an identifier"
    test_count = "a count of tests run"


VERDICT_ROLES = Role.label, Role.bin


def _any_of(words: str) -> str:
    return f"(?:{'|'.join(words.split())})"


def _built_on(core: str, others: str) -> re.Pattern[str]:
    """A name, less its gaps, made of a core word and nothing but these others around it."""
    around = _any_of(others) + "{0,3}"
    return re.compile(around + _any_of(core) + around)


_CHIP = "chip die part dut device unit sample ic module board item bauteil teil"
_NUMBERED = "id no nr num number nummer index idx name code #"
_PLACE = (
    "wafer map prober? chuck stage coord(?:inate)?s? pos(?:ition)? loc(?:ation)? "
    "adr addr(?:ess)? index idx"
)
_GOOD = "pass(?:ed|es)? good ok accept(?:ed|ance)? go gut bestanden"
_BAD = "fail(?:ed|ures?|s)? defect(?:ive|s)? reject(?:ed|s)? bad ng nok nogo scrap(?:ped)? faulty"

# Whole names only: `test_time` is bookkeeping, but `rise_time` and `die_temp` are tests.
_WHOLE_NAMES = {
    Role.label: _built_on(
        f"{_GOOD} {_BAD} results? label status outcome verdict pf class target decision grade "
        "disposition judge(?:ment)? judgment quality ergebnis ausschuss resultat 结果 判定",
        f"{_GOOD} {_BAD} {_CHIP} is has not or final test overall total qa qc flag flg fg pruf",
    ),
    Role.bin: _built_on(
        "[hs]?bin(?:s|ning)? hb sb", f"{_NUMBERED} {_CHIP} hard soft ware hw sw final result"
    ),
    Role.time: _built_on(
        "time date timestamp datetime duration elapsed epoch zeit datum uhrzeit zeitstempel "
        "tstamp ttime testt tt (?:tested|created|measured)(?:at|on) day week month year hour shift",
        "time date test start end stop finish total index touchdown insertion log unix utc local "
        "probe handler run exec stamp of code work pruf mess s ms sec",
    ),
    Role.coordinate: _built_on(
        "x y xy row col column",
        f"{_CHIP} {_PLACE} reticle shot no num koordinate mm um",
    ),
    Role.site: _built_on(
        "site socket head station tester handler prober slot touchdown loadboard probecard "
        "operator machine fixture nest cavity tray platz",
        f"{_NUMBERED} {_CHIP} test",
    ),
    Role.identifier: _built_on(
        f"{_CHIP} {_NUMBERED} serial serien sn uid uuid ecid pid barcode (?:sub)?lot batch "
        "chargen wafer wf seq(?:uence)? record run order retest rev(?:ision)? version program",
        f"{_CHIP} {_NUMBERED} test tests lfd count",
    ),
}
_LAST_WORDS = {
    Role.bin: {"bin"},
    Role.time: {"date", "timestamp"},
    Role.coordinate: {"coord", "coordinate"},
    Role.site: {"site", "socket"},
    Role.identifier: {"id", "no", "nr", "number", "serial", "sn", "lot", "wafer", "#"},
}
_OTHER_NAMES = {
    Role.identifier: re.compile(
        r"unnamed\d*|indexlevel\d+|n|nou|serial\d|(?:chip|ec|u)id\d|(?:is)?retest(?:ed|flag|flg)?"
    ),
    Role.bin: re.compile(
        r"[hs]?bin\d+|(?:first)?(?:fail(?:ed|ing|ure)?|error|reject)"
        r"(?:tests?|item|step|code|count|cnt|mode|reason)(?:no|num|number|id)?"
        r"|firstfail"
    ),
    Role.test_count: re.compile(
        "(?:num|n|no)?(?:of)?tests?(?:count|cnt|run|executed)|(?:num|n|no)(?:of)?tests?"
        "|data(?:num|count|cnt)"
    ),
}
_CHIP_IDS = [
    re.compile(pattern)
    for pattern in (
        "chipid",
        f"{_any_of(_CHIP)}{_any_of(_NUMBERED + ' serial sn')}",
        f"{_any_of(_CHIP)}?(?:serial|serien|sn|uid|uuid|ecid|pid|barcode){_any_of(_NUMBERED)}?",
        f"id|{_any_of(_CHIP)}",
        "(?:lfd)?(?:no|nr|number|nummer|index|name|#)|nou",
        "test(?:no|nr|#)",  # but `TEST_NUM` counts a chip's tests
    )
]
_OF_A_DIE = _any_of(f"{_CHIP} {_PLACE}") + "{0,2}"
_IDENTITY_FIELDS = {
    "lot": re.compile(f"(?:lot|batch|chargen?){_any_of(_NUMBERED)}?"),
    "wafer": re.compile(f"(?:wafer|wf){_any_of(_NUMBERED)}?"),
    "site": re.compile(f"(?:test)?(?:site|socket){_any_of(_NUMBERED)}?"),
    "retest": re.compile(f"(?:is)?retest(?:ed|flag|flg|count|cnt)?{_any_of(_NUMBERED)}?"),
    "temperature": re.compile("(?:test|tst|chuck)?temp(?:erature?)?(?:deg)?c?"),
    "x": re.compile(f"{_OF_A_DIE}(?:x|col|column){_OF_A_DIE}"),
    "y": re.compile(f"{_OF_A_DIE}(?:y|row){_OF_A_DIE}"),
}
_FAILURE = re.compile(
    r"fail|defe[ck]t|reject|scrap|(?<!de)fault|error|broken|damage|crack|alarm|violat|anomal"
    r"|abnormal|outlier|invalid|discard|rework|suspect|quarantin|loss|fall[oa]|falha|defaut|echec"
    r"|rejet|rebut|rechaz|scart|fehl|ausschuss|ausfall|schlecht|不良|不合格"
    r"|\b(?:is)?(?:bad|dead|no[nt]|un(?:accept|fit|usable|ok|qual|success))"
    r"|\b(?:ng|ko|nok|nio|nogo|nopass|no|nicht|err|rej|rma|oos|out|returned)\b"
)


@lru_cache(maxsize=2**16)
def key(name: str) -> str:
    """Names with the same key are the same column."""
    return re.sub(r"[\s_]+", " ", fold(name)).strip()


def words(name: str) -> list[str]:
    """`PrüfDatum` is `pruf`, `datum`."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name)
    plain = re.sub("[\u0300-\u036f]", "", unicodedata.normalize("NFKD", fold(spaced)))
    return re.findall(r"[^\W_]+|#", plain)


@lru_cache(maxsize=2**16)
def role_of(name: str) -> Role | None:
    """The role that a column's name gives it. None for a name that could be a test's."""
    parts = words(name)
    if not parts or len(name) > 60:
        return None
    for patterns in (_OTHER_NAMES, _WHOLE_NAMES):
        for role, pattern in patterns.items():
            if pattern.fullmatch("".join(parts)):
                return role
    return next((role for role, ends in _LAST_WORDS.items() if parts[-1] in ends), None)


@lru_cache(maxsize=2**16)
def identity_field(name: str) -> str | None:
    """The field, such as `lot` or `x`, for a name that plainly is one of those."""
    squashed = "".join(words(name))
    return next(
        (field for field, form in _IDENTITY_FIELDS.items() if form.fullmatch(squashed)), None
    )


@lru_cache(maxsize=2**16)
def chip_id_rank(name: str) -> int | None:
    """Lowest for the name that most surely identifies one chip."""
    squashed = "".join(words(name))
    return next((n for n, pattern in enumerate(_CHIP_IDS) if pattern.fullmatch(squashed)), None)


def speaks_of_failure(name: str) -> bool:
    return _FAILURE.search(" ".join(words(name))) is not None


def speaks_of_success(name: str) -> bool:
    """Whether a name says that true is good, as `passed` and `PASSFG` do, but not `target`."""
    parts = "".join(words(name)) if role_of(name) is Role.label else " ".join(words(name))
    edge = "" if role_of(name) is Role.label else r"\b"
    return re.search(edge + _any_of(_GOOD) + edge, parts) is not None and not speaks_of_failure(
        name
    )


def speaks_of_both(name: str) -> bool:
    """Whether a name has both verdicts, as `pass/fail` and `OK/NG` do."""
    good, bad = _any_of(_GOOD), _any_of(_BAD)
    return re.search(f"{good}(?:or)?{bad}|{bad}(?:or)?{good}", "".join(words(name))) is not None
