"""From paths and frames to tables. A file's first bytes tell its format, and not its name."""

import hashlib
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager, suppress
from functools import partial
from itertools import starmap
from os import PathLike
from pathlib import Path
from typing import TypeVar

from chipqa.core.chips import SourceFile
from chipqa.core.errors import InputError, parameter
from chipqa.core.identity import Datalog
from chipqa.core.steps import common_names
from chipqa.core.text import listed, printable
from chipqa.files import formats, size_limits
from chipqa.files.folders import files_in
from chipqa.files.formats import Pages, StdfFile, Text
from chipqa.files.layout import Layout
from chipqa.files.options import Frame, Source
from chipqa.files.rows import as_stated, at_its_temperature, first_rows, known_rows, page_tables
from chipqa.files.table import Row, Table, layout_error

Content = Table | StdfFile
Read = TypeVar("Read")

_UNSTATED = Layout()
_OLD_WORKBOOK = b"\xd0\xcf\x11\xe0"


def read_tables(
    source: Source, encoding: str | None = None, layout: Layout = _UNSTATED, step: str | None = None
) -> tuple[list[Table], list[SourceFile]]:
    """A table for each frame, file, sheet or archived file; and the files' names and hashes.

    With a `step`, only those that are of it, or of a program of that name.
    """
    read = read_each(source, partial(read_content, encoding=encoding, layout=layout))
    files = {each: file for file, inside in read for content in inside for each in content}
    if step is None:
        return as_tables(list(files), layout), [file for file, _ in read if file]
    headers = {each: header_of(each, layout) for each in files}
    headers = {each: own for each, own in headers.items() if own.program == step} or headers
    names = common_names(own.step for own in headers.values())
    steps = {each: names.get(own.step or "") for each, own in headers.items()}
    chosen = _step_called(step, set(steps.values()))
    found = [each for each in steps if steps[each] == chosen]
    return as_tables(found, layout), list(dict.fromkeys(filter(None, map(files.get, found))))


def read_each(
    source: Source, read: Callable[[str, Path | Frame], Read]
) -> list[tuple[SourceFile | None, list[Read]]]:
    """For each file or frame, what `read` makes of it, or of each file that is packed in it."""
    items: list[Path | Frame] = []
    for each in (
        source if isinstance(source, Sequence) and not isinstance(source, str) else [source]
    ):
        items += files_in(Path(each)) if isinstance(each, str | PathLike) else [each]
    if not items:
        raise InputError("no file was given; name at least one, or a folder that has some")
    found: list[tuple[SourceFile | None, list[Read]]] = []
    names = Counter(item.name for item in items if isinstance(item, Path))
    with ThreadPoolExecutor(1) as background:
        for number, path in enumerate(items, 1):
            if not isinstance(path, Path):
                origin = f"table {number}" if len(items) > 1 else "the table"
                found.append((None, [read(origin, path)]))
                continue
            origin = printable(path.name if names[path.name] == 1 else str(path))
            with _regular_file(origin, path) as file:
                digest = background.submit(_sha256, file)
                with closing(formats.unpacked(origin, file)) as contents:
                    own = list(starmap(read, contents))
                found.append((SourceFile(printable(path.name), digest.result()), own))
    return found


def as_tables(found: Sequence[Content], layout: Layout) -> list[Table]:
    merged = iter(formats.datalog_tables([item for item in found if isinstance(item, StdfFile)]))
    tables = [next(merged) if isinstance(item, StdfFile) else item for item in found]
    if not any(tables):
        raise layout_error(f"{tables[0].origin} has no chips; it should have a row for each")
    tables = [as_stated(table, layout) for table in tables]
    steps = common_names(table.datalog.step for table in tables)
    return [table.at_step(steps.get(table.datalog.step or "")) for table in tables]


def header_of(content: Content, layout: Layout) -> Datalog:
    if isinstance(content, StdfFile):
        return content.header
    return at_its_temperature(content, layout).datalog


def read_rows(path: Path, encoding: str | None = None) -> tuple[str, list[Row]]:
    """A small file of text, or a workbook's first sheet: its name in messages, and its rows."""
    origin, pages = first_pages(path, encoding)
    return origin, next(filter(None, (list(page.rows()) for page in pages)), [])


def first_pages(path: Path, encoding: str | None, layout: Layout = _UNSTATED) -> tuple[str, Pages]:
    """The file's text or sheets, or those of the first in an archive. Other formats have none."""
    origin = printable(path.name)
    with _regular_file(origin, path) as file, closing(formats.unpacked(origin, file)) as inside:
        origin, first = next(inside)
        start = formats.first_bytes(first)
        is_typed = formats.is_stdf(start) or formats.is_parquet(start)
        return origin, [] if is_typed else pages_of(origin, first, encoding, layout)


@contextmanager
def rereadable(path: Path) -> Iterator[Path]:
    """A file of this name and content that, unlike a pipe, can be read twice."""
    with _regular_file(printable(path.name), path) as file:
        yield file if file == path else file.rename(file.with_name(path.name))


def _check_encoding(encoding: str | None) -> None:
    try:
        "a".encode(encoding or "utf-8")
    except (LookupError, ValueError) as error:
        raise InputError(
            f"{encoding!r} is not an encoding; name one such as utf-8, big5 or cp949"
        ) from error


@contextmanager
def _regular_file(origin: str, path: Path) -> Iterator[Path]:
    """The file itself, or a copy of what comes through a pipe."""
    with ExitStack() as stack:
        try:
            with path.open("rb") as stream:
                file = (
                    path if path.is_file() else stack.enter_context(formats.copied(origin, stream))
                )
            start, size = formats.first_bytes(file), file.stat().st_size
        except OSError as error:
            raise InputError(f"cannot read {printable(str(path))}: {error.strerror}") from error
        if not start:
            raise InputError(f"{origin} is empty; export it again")
        size_limits.check_bytes(origin, size, formats.most_bytes(start))
        yield file


def _sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _content(origin: str, path: Path) -> bytes:
    size_limits.check_bytes(origin, path.stat().st_size, size_limits.MAX_BYTES)
    return path.read_bytes()


def pages_of(origin: str, path: Path, encoding: str | None, layout: Layout) -> Pages:
    content, encoding = _content(origin, path), encoding or layout.file.encoding
    if formats.is_zip(content):
        return formats.visible_sheets(origin, content)
    if content.startswith(_OLD_WORKBOOK):
        raise InputError(f"{origin} is an old or password-protected workbook; save it as xlsx")
    _check_encoding(encoding)
    for file in (heading.file for heading in layout.found.headings):
        with suppress(InputError):
            text = Text(origin, content, encoding or file.encoding, file.delimiter)
            if known_rows(first_rows(text.rows()), layout)[0]:
                return [text]
    return [Text(origin, content, encoding, layout.file.delimiter)]


def read_content(
    origin: str, path: Path | Frame, encoding: str | None, layout: Layout
) -> Sequence[Content]:
    """Parses an unpacked file or a frame, by the layout's file, rows, words and stdf."""
    if not isinstance(path, Path):
        return [formats.read_frame(origin, path)]
    start = formats.first_bytes(path)
    if formats.is_stdf(start):
        return [formats.read_stdf(origin, path, layout.stdf.over(layout.found.stdf))]
    if formats.is_parquet(start):
        return [formats.read_parquet(origin, _content(origin, path))]
    return page_tables(origin, pages_of(origin, path, encoding, layout), layout)


def _step_called(name: str, steps: Collection[str | None]) -> str | None:
    """Files of one step may be called anything. `hot` and `125` both choose `HOT at 125`."""
    stated = sorted(filter(None, steps))
    exact = [step for step in stated if step.casefold() == name.casefold()]
    partly = [step for step in stated if name.casefold() in step.casefold().split()]
    chosen = list(steps) if len(steps) == 1 else exact or partly
    if len(chosen) != 1:
        raise InputError(
            f"{parameter('step')} must name one of the files' steps, which are "
            f"{listed(map(repr, stated))}{', and none' if None in steps else ''}; to call a step "
            f"{name!r}, give only its files"
        )
    return chosen[0]
