"""HTTP downloads: whole files that resume, ranges of bytes, their errors and their progress bars."""

import hashlib
import os
import re
import shutil
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from http import HTTPStatus
from pathlib import Path
from typing import NoReturn, TypeVar

import requests
from requests.adapters import HTTPAdapter, Retry
from tqdm import tqdm
from urllib3.exceptions import HTTPError

from reliability_suite.common.atomic import partial_path
from reliability_suite.common.signals import check_uninterrupted
from reliability_suite.errors import DataError, SettingsError

HUB = "https://huggingface.co"
CONNECTIONS = 8

_TIMEOUTS = (10, 60)  # seconds to connect, and of silence
_RETRY = Retry(total=2, backoff_factor=1, status_forcelist=(429, 500, 502, 503, 504), raise_on_status=False)
_FRUITLESS_ATTEMPTS = 3
_SECONDS_BETWEEN_LOG_LINES = 30
_CHUNK = 1 << 16
_LEAST_LIMIT = 10**9
_MARKUP = re.compile(rb"(\xef\xbb\xbf)?\s*<")  # no dataset's file starts so

Result = TypeVar("Result")


class FetchError(DataError):
    """A source did not supply what it should."""


class UnreachableError(FetchError):
    """Its server cannot be reached, so asking for more is no use."""


class DamagedError(FetchError):
    """What arrived is not the file, so keeping it is no use."""


@dataclass(frozen=True)
class Address:
    url: str
    size: int  # about, in bytes
    sha256: str | None = None
    by_hand: str | None = None  # the name to save it under, where the address is a page for people

    @property
    def name(self) -> str:
        return self.by_hand or self.url.rpartition("/")[2]

    @property
    def limit(self) -> int:
        return max(2 * self.size, _LEAST_LIMIT)


class _CutOffError(FetchError):
    def __init__(self, url: str, reached: int) -> None:
        super().__init__(f"{url} broke off after {reached:,} bytes; fetch again to go on")
        self.reached = reached


class Client:
    def __init__(self, mirror: str | None = None) -> None:
        if mirror is not None and not re.match(r"https?://[^/]", mirror):
            raise SettingsError("--mirror must start with http:// or https://")
        self._mirror = mirror
        self._session = requests.Session()
        self._session.headers["Accept-Encoding"] = "identity"  # or ranges would count other bytes
        for scheme in ("http://", "https://"):
            self._session.mount(scheme, HTTPAdapter(max_retries=_RETRY, pool_maxsize=CONNECTIONS))

    def shown(self, url: str) -> str:
        """The address that is really asked, without a mirror's password."""
        return re.sub(r"//[^/]*@", "//", self._routed(url), count=1)

    def download(self, address: Address, target: Path, check: Callable[[Path], object] | None = None) -> None:
        """Download a file, resuming an earlier attempt if the file on the server is still the same."""
        part, stamp = partial_path(target), partial_path(target, "version")
        try:
            _with_retries(lambda: self._resume(address, part, stamp))
            self._verify(address, part, check)
        except DamagedError:
            part.unlink(missing_ok=True)
            stamp.unlink(missing_ok=True)
            raise
        part.replace(target)
        stamp.unlink()

    def read(self, address: Address, span: tuple[int, int] | None = None) -> bytes:
        """Fetch a small file into memory, or the bytes from a span's start up to its end."""
        wanted = span and f"{span[0]}-{span[1] - 1}"

        def attempt() -> bytes:
            with self._get(address.url, {"Range": f"bytes={wanted}"} if wanted else {}) as response:
                if wanted and not response.headers.get("Content-Range", "").startswith(f"bytes {wanted}/"):
                    raise FetchError(f"{self.shown(address.url)} did not send the range that was asked for")
                return b"".join(self._chunks(address, response, span[0] if span else 0))

        return _with_retries(attempt)

    def length_if_ranged(self, address: Address) -> int | None:
        """The file's length, or None if the server sends only the whole."""
        with self._get(address.url, {"Range": "bytes=0-0"}) as response:
            match = re.fullmatch(r"bytes 0-0/(\d+)", response.headers.get("Content-Range", ""))
        return int(match[1]) if match else None

    def _routed(self, url: str) -> str:
        if self._mirror:
            return f"{self._mirror.rstrip('/')}/{url.partition('://')[2]}"
        return url.replace(HUB, os.environ.get("HF_ENDPOINT", HUB).rstrip("/"), 1)

    @contextmanager
    def _get(self, url: str, headers: Mapping[str, str]) -> Iterator[requests.Response]:
        try:
            response = self._session.get(self._routed(url), headers=headers, stream=True, timeout=_TIMEOUTS)
        except requests.RequestException as error:
            raise UnreachableError(f"{self.shown(url)} cannot be reached: {_root_cause(error)}") from None
        with response:
            past_the_end = headers and response.status_code == HTTPStatus.REQUESTED_RANGE_NOT_SATISFIABLE
            if not response.ok and not past_the_end:
                raise FetchError(f"{self.shown(url)} answered {response.status_code} {response.reason}")
            yield response

    def _resume(self, address: Address, part: Path, stamp: Path) -> None:
        have = part.stat().st_size if part.exists() and stamp.exists() else 0
        version = stamp.read_text() if have else ""
        headers = {"Range": f"bytes={have}-"} if have and (version or address.sha256) else {}
        with self._get(address.url, headers) as response:
            sent_range = response.headers.get("Content-Range", "")
            sent_version = response.headers.get("ETag") or response.headers.get("Last-Modified", "")
            if response.status_code == HTTPStatus.OK:
                have = 0
            # The versions are compared here, since not every server honours If-Range.
            elif not (sent_range.startswith(f"bytes {have}-") and sent_version == version):
                if not headers:
                    raise FetchError(f"{self.shown(address.url)} answered {response.status_code}, unasked")
                part.unlink()
                self._resume(address, part, stamp)
                return
            length = response.headers.get("Content-Length", "")
            rest = int(length) if length.isdecimal() else 0
            self._within_limit(address, have + rest)
            if rest > (free := shutil.disk_usage(part.parent).free):
                raise FetchError(f"{address.name} needs {amount(rest)}, and {part.parent} has {amount(free)}")
            with (
                part.open("ab" if have else "wb") as file,
                bar(address.name, have + rest, done=have) as shown,
            ):
                stamp.write_text(sent_version)
                for chunk in self._chunks(address, response, have):
                    shown.update(file.write(chunk))

    def _chunks(self, address: Address, response: requests.Response, position: int) -> Iterator[bytes]:
        try:
            while chunk := response.raw.read1(_CHUNK, decode_content=False):
                if position == 0 and _MARKUP.match(chunk):
                    raise DamagedError(
                        f"{self.shown(address.url)} sent a web page in place of the file, as a proxy or a "
                        "login does"
                    )
                self._within_limit(address, position := position + len(chunk))
                yield chunk
        except HTTPError:
            raise _CutOffError(self.shown(address.url), position) from None

    def _within_limit(self, address: Address, size: int) -> None:
        if size > address.limit:
            raise DamagedError(
                f"{self.shown(address.url)} is over {amount(address.limit)}, and should be about "
                f"{amount(address.size)}"
            )

    def _verify(self, address: Address, part: Path, check: Callable[[Path], object] | None) -> None:
        if address.sha256:
            with part.open("rb") as file:
                found = hashlib.file_digest(file, "sha256").hexdigest()
            if found != address.sha256:
                raise DamagedError(
                    f"{self.shown(address.url)} has the wrong checksum: SHA-256 {found}, not {address.sha256}"
                )
        try:
            if check:
                check(part)
        except ValueError as error:
            raise DamagedError(f"{self.shown(address.url)} sent a damaged file: {error}") from None


def _with_retries(attempt: Callable[[], Result]) -> Result:
    """Try again after a cut, for as long as that gets further."""
    furthest = fruitless = 0
    while True:
        try:
            return attempt()
        except _CutOffError as cut:
            fruitless = 0 if cut.reached > furthest else fruitless + 1
            furthest = max(furthest, cut.reached)
            if fruitless == _FRUITLESS_ATTEMPTS:
                raise


def _root_cause(error: BaseException) -> BaseException:
    cause = error.__cause__ or error.__context__
    return _root_cause(cause) if cause else error


def amount(size: float) -> str:
    for unit, scale in (("GB", 1e9), ("MB", 1e6)):
        if size >= scale:
            return f"{round(size / scale, 0 if size >= 100 * scale else 1):g} {unit}"
    return f"{size / 1e3:.0f} kB"


def bar(title: str, total: int | None, *, unit: str = "B", done: int = 0) -> "tqdm[NoReturn]":
    check_uninterrupted()  # a signal is lost if it comes while the last bar is being collected
    live = sys.stderr.isatty()
    pause = 0.1 if live else _SECONDS_BETWEEN_LOG_LINES
    return tqdm(
        desc=title,
        total=total,
        initial=done,
        unit=unit,
        unit_scale=unit == "B",
        mininterval=pause,
        maxinterval=pause,
        delay=pause,
        leave=not live,
    )
