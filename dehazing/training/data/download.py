"""Downloads NYU Depth v2 to the user's cache directory."""

import http.client
import os
import shutil
import urllib.request
from pathlib import Path

import tqdm

from dehazing.datasets.scenes import MatScenes
from dehazing.errors import DehazingError
from dehazing.io.paths import write_atomically

NYU_URL = "http://horatio.cs.nyu.edu/mit/silberman/nyu_depth_v2/nyu_depth_v2_labeled.mat"
TIMEOUT_SECONDS = 30
CHUNK_BYTES = 1 << 20


def fetch_nyu() -> Path:
    """Return the cached .mat file, downloading it if necessary. DEHAZING_NYU_URL sets a mirror."""
    cache_directory = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    path = cache_directory / "dehazing" / "nyu_depth_v2_labeled.mat"
    if path.exists():
        return path
    url = os.environ.get("DEHAZING_NYU_URL", NYU_URL)
    try:
        with write_atomically(path) as temporary_path:
            _download_file(url, temporary_path)
            MatScenes(temporary_path).close()  # Rejects a complete response that is an HTML page.
    except (OSError, ValueError, http.client.HTTPException) as error:
        reason = "it is not NYU's .mat file" if isinstance(error, DehazingError) else error
        raise DehazingError(
            f"could not download NYU Depth v2 ({reason}). "
            f"Fetch {url} (2.8 GB) and save it as {path}, or pass --data"
        ) from error
    return path


def _download_file(url: str, path: Path) -> None:
    with urllib.request.urlopen(url, timeout=TIMEOUT_SECONDS) as response, path.open("wb") as file:
        expected_bytes = response.length
        with tqdm.tqdm.wrapattr(response, "read", expected_bytes, desc="Downloading NYU") as source:
            shutil.copyfileobj(source, file, CHUNK_BYTES)
        if expected_bytes is not None and file.tell() != expected_bytes:
            raise OSError(f"the connection ended after {file.tell()} of {expected_bytes} bytes")
