"""Snapshots in an S3 bucket. The endpoint, region and credentials are boto3's usual settings.

An object appears only when its upload is completed, and one part at a time is held in memory.
"""

import contextlib
import threading
from collections.abc import Generator, Iterator
from typing import Any

import boto3
from botocore.config import Config
from botocore.exceptions import BotoCoreError, ClientError

from onggi_controller.storage.backend import (
    CHUNK_BYTES,
    SUFFIX,
    MissingSnapshotError,
    StorageError,
)

_MIN_PART_BYTES, _MAX_PARTS = 8 * 2**20, 10_000
_CONFIG = Config(
    connect_timeout=10,
    read_timeout=60,
    retries={"mode": "standard"},
    # Snapshots carry a checksum of their own, and not every server knows Amazon's newer ones.
    request_checksum_calculation="when_required",
    response_checksum_validation="when_required",
)


def part_size(max_bytes: int) -> int:
    """Some servers need all parts to have one size. This size fits the largest snapshot."""
    return max(_MIN_PART_BYTES, -(-max_bytes // _MAX_PARTS))


class S3Backend:
    def __init__(self, url: str, max_bytes: int) -> None:
        self.bucket, _, prefix = url.removeprefix("s3://").partition("/")
        self._prefix = f"{prefix.strip('/')}/".lstrip("/")
        self._part_size = part_size(max_bytes)
        self._client: Any = None
        self._connecting = threading.Lock()

    @contextlib.contextmanager
    def client(self) -> Iterator[Any]:
        try:
            with self._connecting:
                # A client is created only once there are credentials, since it never looks for them
                # again.
                if not self._client:
                    session = boto3.Session()
                    if not session.get_credentials():
                        raise StorageError(
                            "the server has no credentials for S3; its operator can set "
                            "AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY"
                        )
                    self._client = session.client("s3", config=_CONFIG)
            yield self._client
        except (BotoCoreError, ClientError, OSError, ValueError) as error:
            raise StorageError(f"cannot use the S3 bucket {self.bucket}: {error}") from error

    def _object(self, key: str) -> dict[str, str]:
        return {"Bucket": self.bucket, "Key": self._prefix + key + SUFFIX}

    def upload(self, key: str) -> "_Upload":
        return _Upload(self, self._object(key), self._part_size)

    def read(self, key: str) -> Generator[bytes, None, None]:
        with self.client() as s3:
            try:
                body = s3.get_object(**self._object(key))["Body"]
            except s3.exceptions.NoSuchKey:
                raise MissingSnapshotError(
                    f"the S3 bucket {self.bucket} has no {self._object(key)['Key']}"
                ) from None
            with contextlib.closing(body):
                yield from body.iter_chunks(CHUNK_BYTES)

    def delete(self, key: str) -> None:
        with self.client() as s3:
            for unfinished, each in list(self._ours(s3, "list_multipart_uploads", "Uploads")):
                if unfinished == key:
                    with contextlib.suppress(s3.exceptions.NoSuchUpload):
                        s3.abort_multipart_upload(**self._object(key), UploadId=each["UploadId"])
            s3.delete_object(**self._object(key))

    def written(self) -> dict[str, float]:
        with self.client() as s3:
            return {
                key: each["LastModified"].timestamp()
                for key, each in self._ours(s3, "list_objects_v2", "Contents")
            }

    def sweep(self, before: float) -> None:
        with self.client() as s3:
            for key, each in list(self._ours(s3, "list_multipart_uploads", "Uploads")):
                upload = self._object(key) | {"UploadId": each["UploadId"]}
                with contextlib.suppress(s3.exceptions.NoSuchUpload):
                    # SeaweedFS does not say when an upload began, only when each part came.
                    times = [part["LastModified"] for part in self._parts(s3, upload)]
                    times += [each["Initiated"]] if "Initiated" in each else []
                    if times and max(times).timestamp() < before:
                        s3.abort_multipart_upload(**upload)

    def _parts(self, s3: Any, upload: dict[str, str]) -> Iterator[Any]:
        for page in s3.get_paginator("list_parts").paginate(**upload):
            yield from page.get("Parts", ())

    def _ours(self, s3: Any, listing: str, field: str) -> Iterator[tuple[str, Any]]:
        for page in s3.get_paginator(listing).paginate(Bucket=self.bucket, Prefix=self._prefix):
            for each in page.get(field, ()):
                name = each["Key"].removeprefix(self._prefix)
                # What lies under a longer prefix may be another server's.
                if name.endswith(SUFFIX) and "/" not in name:
                    yield name.removesuffix(SUFFIX), each


class _Upload:
    def __init__(self, backend: S3Backend, target: dict[str, str], part_bytes: int) -> None:
        self._backend, self._target, self._part_bytes = backend, target, part_bytes
        self._held = bytearray()
        self._id = ""
        self._parts: list[dict[str, object]] = []

    def add(self, chunk: bytes) -> None:
        self._held += chunk
        while len(self._held) > self._part_bytes:
            self._send_part()

    def _send_part(self) -> None:
        with self._backend.client() as s3:
            self._id = self._id or s3.create_multipart_upload(**self._target)["UploadId"]
            part, self._held = self._held, self._held[self._part_bytes :]
            del part[self._part_bytes :]
            number = len(self._parts) + 1
            sent = s3.upload_part(**self._target, UploadId=self._id, PartNumber=number, Body=part)
            self._parts.append({"PartNumber": number, "ETag": sent["ETag"]})

    def commit(self) -> None:
        with self._backend.client() as s3:
            if not self._id:
                s3.put_object(**self._target, Body=self._held)
                return
            self._send_part()
            s3.complete_multipart_upload(
                **self._target, UploadId=self._id, MultipartUpload={"Parts": self._parts}
            )
            self._id = ""

    def discard(self) -> None:
        if self._id:
            with contextlib.suppress(StorageError), self._backend.client() as s3:
                s3.abort_multipart_upload(**self._target, UploadId=self._id)
