"""Download the public data sets that have a stable address."""

import http.client
import shutil
import tempfile
import urllib.request
import zipfile
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from tqdm import tqdm

from hashrec_spark.errors import ConfigError, DataError
from hashrec_spark.progress import log

_GROUPLENS = "https://files.grouplens.org/datasets"
_MOVIELENS = (
    "MovieLens is published by GroupLens (Harper and Konstan 2015) for non-commercial use, with "
    "credit. The README in the archive has the terms."
)
_HETREC = (
    "The HetRec 2011 sets (Cantador, Brusilovsky and Kuflik 2011) are published by GroupLens for "
    "non-commercial use, with credit. The readme in the archive has the terms."
)
_TIMEOUT = 60


@dataclass(frozen=True)
class Download:
    url: str
    terms: str


DOWNLOADS = {
    "lastfm": Download(f"{_GROUPLENS}/hetrec2011/hetrec2011-lastfm-2k.zip", _HETREC),
    "movielens-2k": Download(f"{_GROUPLENS}/hetrec2011/hetrec2011-movielens-2k-v2.zip", _HETREC),
    **{
        f"movielens-{size}": Download(f"{_GROUPLENS}/movielens/ml-{size}.zip", _MOVIELENS)
        for size in ("100k", "1m", "10m", "20m", "25m", "32m", "latest-small")
    },
}


def fetch(name: str, folder: str | Path, downloads: Mapping[str, Download] = DOWNLOADS) -> Path:
    """Put a data set's archive in ``folder``, whole or not at all, and return its path."""
    download = downloads.get("lastfm" if name.lower() == "lastfm-2k" else name.lower())
    if download is None:
        raise ConfigError(
            f"{name!r} cannot be fetched. These can: {', '.join(downloads)}. Epinions, Douban and "
            "Last.fm 1K have no stable address: download them yourself and give --path."
        )
    log.warning("%s", download.terms)
    target = Path(folder, download.url.rpartition("/")[2])
    if target.exists():
        if not zipfile.is_zipfile(target):
            raise DataError(f"{target} is in the way, and is not the data set. Move it first.")
        log.info("%s is already there", target)
        return target
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".fetch-", dir=target.parent) as scratch:
            partial = Path(scratch, target.name)
            _download(download.url, partial)
            partial.replace(target)
    except (OSError, http.client.HTTPException, zipfile.BadZipFile) as error:
        raise DataError(f"Could not fetch {download.url} into {folder}: {error}") from None
    return target


def _download(url: str, path: Path) -> None:
    with urllib.request.urlopen(url, timeout=_TIMEOUT) as response, path.open("wb") as file:
        size = response.length
        log.info("Fetching %s%s", url, f" ({size / 1e6:.1f} MB)" if size else "")
        with tqdm.wrapattr(file, "write", total=size, desc=path.name, disable=None) as counted:
            shutil.copyfileobj(response, counted)
    # A cut-off download or an error page is no zip, and a damaged one fails its checksums.
    with zipfile.ZipFile(path) as archive:
        if damaged := archive.testzip():
            raise zipfile.BadZipFile(f"{damaged} is damaged")
