"""A folder on disk or a prefix on S3, with the few atomic operations that the platform relies on.

PyArrow is imported late, because the light install has none.
"""

import errno
import os
import re
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

from handcore.errors import InputError
from handspan.env.drafts import draft_of, replace_file, sync
from handspan.env.names import NAME_PATTERN

if TYPE_CHECKING:
    from pyarrow import NativeFile
    from pyarrow.fs import FileInfo, FileSystem

_S3 = "s3://"
BOTO_ATTEMPTS = 24  # they sit out an outage of about three minutes
_FULL, _READ_ONLY = "the disk is full", "the disk is read-only"
# By their words, since Arrow, SQLite, Rust libraries and Ray keep an error's text and lose its number.
_DISK_PROBLEMS = {
    os.strerror(errno.ENOSPC): _FULL,
    "database or disk is full": _FULL,
    os.strerror(errno.EDQUOT): "the disk quota is used up",
    os.strerror(errno.EFBIG): "a file has reached the largest size allowed",
    os.strerror(errno.EROFS): _READ_ONLY,
    "attempt to write a readonly database": _READ_ONLY,
    "No usable temporary directory": "every folder for temporary files is full or read-only (TMPDIR names one)",
    "disk I/O error": "the database cannot be written, as on a disk that is full or over its quota",
}


def disk_problem(error: BaseException) -> str | None:
    """The cause and the mend, if `error` comes from a disk that takes no more, however it has been wrapped."""
    chain: list[BaseException] = []
    link: BaseException | None = error
    while link is not None and link not in chain:
        chain.append(link)
        link = link.__cause__ or link.__context__
    for link in reversed(chain):
        for words, cause in _DISK_PROBLEMS.items():
            if words in str(link) and not isinstance(link, InputError):  # which may quote the user's own text
                file = next(filter(None, (getattr(one, "filename", None) for one in chain)), None)
                mend = "Write somewhere else" if cause == _READ_ONLY else "Free some space, or write somewhere else"
                return f"{f'{file} cannot be written: ' if file else ''}{cause}. {mend}."
    return None


def checked_name(name: str, what: str) -> str:
    """`name`, if it is safe as one step of a path and inside a URI."""
    if not re.fullmatch(NAME_PATTERN, name):
        raise InputError(
            f"{what} {name!r} must be 1-128 ASCII letters, digits, '.', '_' or '-', starting with a letter or digit"
        )
    return name


def require_empty_folder(path: Path) -> None:
    """Refuses, before the work that fills it, a folder that holds files or cannot be made."""
    existing = next(one for one in (path, *path.absolute().parents) if one.exists())
    if existing.is_file() or (existing == path and any(path.iterdir())):
        raise InputError(f"{existing} exists: give a new or empty folder")
    if not os.access(existing, os.W_OK):
        raise InputError(f"{path} cannot be written")


@dataclass(frozen=True)
class Location:
    uri: str  # an absolute path, or s3://bucket/prefix

    def __str__(self) -> str:
        return self.uri

    def __truediv__(self, name: str) -> "Location":
        return Location(f"{self.uri}/{name}")

    @property
    def remote(self) -> bool:
        return self.uri.startswith(_S3)

    @property
    def path(self) -> str:
        return self.uri.removeprefix(_S3)

    @property
    def filesystem(self) -> "FileSystem":
        from pyarrow import fs

        return _s3_filesystem(self.path.split("/")[0]) if self.remote else fs.LocalFileSystem()

    def open(self, name: str) -> "NativeFile":
        return self.filesystem.open_input_file(f"{self.path}/{name}")

    def open_itself(self) -> Any:
        """For reading, when this is a file and not a folder."""
        return self.filesystem.open_input_file(self.path) if self.remote else Path(self.path).open("rb")

    def read(self, name: str, limit: int | None = None) -> bytes | None:
        try:
            with self.open(name) as file:
                return file.read(limit)
        except FileNotFoundError:
            return None

    def write(self, name: str, data: bytes) -> None:
        """Replaces a file; a reader sees the old bytes or the new, never a part."""
        if self.remote:
            with self.filesystem.open_output_stream(f"{self.path}/{name}") as file:
                file.write(data)
        else:
            replace_file(self._file(name), data)

    def create(self, name: str, data: bytes) -> bool:
        """Writes a file only if nobody has; says whether it did."""
        if self.remote:
            client, (bucket, key) = _s3_client(), f"{self.path}/{name}".split("/", 1)
            try:
                client.put_object(Bucket=bucket, Key=key, Body=data, IfNoneMatch="*")
            except client.exceptions.ClientError as error:
                if error.response["ResponseMetadata"]["HTTPStatusCode"] not in (409, 412):
                    raise
                return False
            return True
        with draft_of(self._file(name)) as draft:
            draft.write_bytes(data)
            sync(draft)
            try:
                _claim(Path(self.path, name), draft)
            except FileExistsError:
                return False
        return True

    def names(self) -> list[str]:
        return sorted(entry.base_name for entry in self.entries() if not entry.base_name.startswith("."))

    def entries(self, *, recursive: bool = False) -> list["FileInfo"]:
        from pyarrow import fs

        return self.filesystem.get_file_info(fs.FileSelector(self.path, allow_not_found=True, recursive=recursive))

    def delete(self) -> None:
        with suppress(FileNotFoundError):
            self.filesystem.delete_dir(self.path)

    def check(self, label: str = "HANDSPAN_STORAGE=") -> None:
        """Refuses, within seconds, a location that cannot be used."""
        if not self.remote:
            existing = next(path for path in (Path(self.path), *Path(self.path).parents) if path.exists())
            if not existing.is_dir():
                raise InputError(f"{label}{self}: {existing} is a file; name a folder")
            return
        from botocore.exceptions import BotoCoreError, ClientError

        bucket = self.path.split("/")[0]
        try:
            _s3_client(connect_timeout=3, read_timeout=4, retries={"total_max_attempts": 1}).head_bucket(Bucket=bucket)
        except (BotoCoreError, ClientError, ValueError) as error:
            status = getattr(error, "response", None) or {}
            cause = {
                "404": f"the bucket '{bucket}' does not exist. Create it, or correct the name",
                "403": f"access to the bucket '{bucket}' is denied. Check the AWS credentials",
            }.get(
                status.get("Error", {}).get("Code"),
                f"the bucket '{bucket}' is unreachable ({error}). Check AWS_ENDPOINT_URL and the AWS credentials",
            )
            raise InputError(f"{label}{self}: {cause}.") from None
        try:
            self.filesystem.get_file_info(f"{self.path}/.probe")
        except OSError as error:  # Arrow looks for credentials by itself, and knows fewer kinds of profile
            if "ACCESS_DENIED" in str(error):
                raise InputError(
                    f"{label}{self}: PyArrow is denied access, though boto3 has it. Give it the same credentials, as "
                    'with `eval "$(aws configure export-credentials --format env)"`.'
                ) from None
            raise

    def _file(self, name: str) -> Path:
        path = Path(self.path, name)
        path.parent.mkdir(parents=True, exist_ok=True)
        return path


def _claim(path: Path, draft: Path) -> None:
    """Gives `draft` the name `path`, unless that is taken."""
    try:
        path.hardlink_to(draft)
    except OSError as error:
        if error.errno not in (errno.EPERM, errno.ENOTSUP, errno.EOPNOTSUPP, errno.ENOSYS):
            raise
        # exFAT and many network mounts have no hard links. There the file is empty for an instant.
        path.touch(exist_ok=False)
        draft.replace(path)


def _s3_client(**config: Any) -> Any:
    import boto3
    from botocore.config import Config

    return boto3.session.Session().client("s3", config=Config(**config))


@cache
def _s3_filesystem(bucket: str) -> "FileSystem":
    from handspan.env.patient_s3 import PatientS3

    # boto3 resolves the endpoint, from variables or a profile, and S3 itself names the bucket's region.
    client = _s3_client(retries={"mode": "standard", "total_max_attempts": BOTO_ATTEMPTS})
    endpoint = client.meta.endpoint_url
    region = client.head_bucket(Bucket=bucket).get("BucketRegion") or client.meta.region_name
    return PatientS3(region, None if endpoint.endswith(".amazonaws.com") else endpoint)
