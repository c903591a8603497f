"""Sending the log's notices to CHIPQA_WEBHOOK, from a thread. Its URL is a secret."""

import atexit
import logging
import re
import threading
import time
from base64 import b64encode
from collections.abc import Callable
from http.client import HTTPException
from urllib.error import HTTPError
from urllib.parse import unquote_to_bytes, urlsplit
from urllib.request import HTTPRedirectHandler, Request, build_opener

from chipqa.core.errors import InputError
from chipqa.log.database import Database
from chipqa.log.errors import LogUnavailableError
from chipqa.log.notices import outbox
from chipqa.log.wafers.recalls import Outdated

logger = logging.getLogger(__name__)

_POLL_SECONDS, _LONGEST_PAUSE = 0.5, 15.0
_ANSWER_SECONDS, _CLAIM_SECONDS = 10.0, 60.0
_CLOSING_SECONDS = 15.0  # a command that is done starts no new try after so long


class _NoRedirects(HTTPRedirectHandler):
    """Refuses redirects: the POST would become a GET, whose 200 would pass for delivery."""

    def redirect_request(self, *_: object, **__: object) -> None:
        return None


def _attempt(work: Callable[[], bool | None]) -> bool | None:
    """Runs work and catches any fault, as a dead thread would tell nobody again."""
    try:
        return work()
    except LogUnavailableError:  # which others report
        return False
    except Exception as error:
        logger.error("The webhook's work failed with a %s.", type(error).__name__)
        return False


class Webhook:
    def __init__(self, database: Database, url: str) -> None:
        self._database = database
        self._headers = {"Content-Type": "application/json"}
        try:
            parts = urlsplit(url)
            is_sound = (
                parts.hostname and parts.port != 0 and re.fullmatch("(?i)https?://[!-~]+", url)
            )
        except ValueError:
            is_sound = False
        if not is_sound:
            raise InputError(
                "CHIPQA_WEBHOOK must be an http or https URL, in ASCII, with no spaces"
            )
        user, _, host = parts.netloc.rpartition("@")
        self._url = parts._replace(netloc=host).geturl()
        if user:
            secret = unquote_to_bytes(user if ":" in user else f"{user}:")
            self._headers["Authorization"] = f"Basic {b64encode(secret).decode()}"
        self._thread: threading.Thread | None = None
        self._closing = threading.Event()
        self._deadline = float("inf")
        self._unrecorded: tuple[outbox.Notice, bool] | None = None
        self._failure: str | None = None  # as it was last told

    def start(self, *, watching: bool = False) -> None:
        """A process that stays is also `watching` for wafers that stations test again."""
        if self._thread is None:
            self._closing.clear()
            self._deadline = float("inf")
            self._thread = threading.Thread(None, self._run, "webhook", [watching], daemon=True)
            self._thread.start()
            atexit.register(self.close)

    def close(self) -> None:
        """Stops, after a last round, for what this process has just found."""
        if self._thread:
            self._deadline = time.monotonic() + _CLOSING_SECONDS
            self._closing.set()
            self._thread.join(_CLOSING_SECONDS + _ANSWER_SECONDS)
            self._thread = None
            atexit.unregister(self.close)

    def _run(self, watching: bool) -> None:
        outdated = Outdated(self._database)
        pause, is_last = _POLL_SECONDS, False
        while not is_last:
            is_last = self._closing.is_set()
            if watching:
                _attempt(outdated.poll)
            is_well = _attempt(self._send_all)
            if not is_well and self._closing.is_set():
                return
            pause = _POLL_SECONDS if is_well else min(2 * pause, _LONGEST_PAUSE)
            self._closing.wait(pause)

    def _send_all(self) -> bool:
        """Returns whether the listener took all that it was sent."""
        self._record()
        while time.monotonic() < self._deadline:
            with self._database.reading() as connection:
                if not outbox.next_one(connection):
                    break
            with self._database.writing(after_others=True, brief=True) as connection:
                notice = outbox.claim(connection, _CLAIM_SECONDS)
            if notice:
                failure = self._post(notice.body)
                if failure and failure != self._failure:
                    logger.error("The webhook was not told (%s). It will be tried again.", failure)
                self._failure = failure
                self._unrecorded = notice, not failure
                self._record()
                if failure:
                    return False
        return True

    def _record(self) -> None:
        """Records the last sending. If that fails, the next round does, lest it go twice."""
        if self._unrecorded:
            notice, is_sent = self._unrecorded
            with self._database.writing(brief=True) as connection:
                outbox.finish(connection, notice, is_sent=is_sent)
            self._unrecorded = None

    def _post(self, body: str) -> str | None:
        """Returns why it failed, and never in an error's own words, which may hold the URL."""
        request = Request(self._url, body.encode(), self._headers | {"User-Agent": "chipqa"})
        try:
            build_opener(_NoRedirects).open(request, timeout=_ANSWER_SECONDS).close()
        except HTTPError as error:
            error.close()
            return f"it answered {error.code}"
        except (OSError, HTTPException, ValueError) as error:
            return type(getattr(error, "reason", error)).__name__
        return None
