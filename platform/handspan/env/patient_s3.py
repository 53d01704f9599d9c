"""PyArrow's S3, which sits out an outage in whichever process it is used."""

from typing import Any

from pyarrow import fs

# They take about three minutes. Arrow's standard strategy shares a quota of retries between threads, and gives up
# within seconds when they all fail at once.
_ATTEMPTS = 13


class PatientS3(fs.S3FileSystem):
    def __init__(self, region: str, endpoint: str | None) -> None:
        retries = fs.AwsDefaultS3RetryStrategy(max_attempts=_ATTEMPTS)
        super().__init__(region=region, endpoint_override=endpoint, allow_delayed_open=True, retry_strategy=retries)
        self._given = (region, endpoint)

    def __reduce__(self) -> tuple[Any, ...]:
        """PyArrow's own pickle leaves the retries out, and Ray Train's controller writes through such a copy."""
        return PatientS3, self._given
