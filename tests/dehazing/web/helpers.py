"""Calls the web UI's routes as its front end does."""

import json
import time

import cv2

from dehazing.web.frames import HEADER_LENGTH_BYTES

POLL_INTERVAL_SECONDS = 0.01


def get_settings(client, **changes):
    return client.get("/token/config").json["defaults"] | changes


def list_keys(client):
    return [photo["key"] for photo in client.get("/token/state").json["photos"]]


def upload_photo(client, name, pixels):
    """Upload `pixels` as a PNG file, and return its key."""
    content = cv2.imencode(".png", pixels)[1].tobytes()
    return client.post("/token/photos", query_string={"name": name}, data=content).json["key"]


def request_frame(client, key, view=None, **changes):
    body = {
        "settings": get_settings(client, **changes),
        "view": view or {"width": 50, "height": 50},
    }
    return client.post(f"/token/photos/{key}/frame", json=body)


def get_frame_details(client, key, **changes):
    content = request_frame(client, key, **changes).data
    header_length = int.from_bytes(content[:HEADER_LENGTH_BYTES])
    return json.loads(content[HEADER_LENGTH_BYTES:][:header_length])["details"]


def wait_for_task(client, progress):
    while progress["running"]:
        time.sleep(POLL_INTERVAL_SECONDS)
        progress = client.get(f"/token/saving/{progress['id']}").json
    return progress


def save_all(client, replace=False, keys=None, **changes):
    """Save `keys` or all photos, agree to `replace` files or not, and return the final progress."""
    photos = dict.fromkeys(keys or list_keys(client), get_settings(client, **changes))
    progress = wait_for_task(client, client.post("/token/saving", json={"photos": photos}).json)
    if replace:
        return wait_for_task(client, client.post(f"/token/saving/{progress['id']}/replace").json)
    return progress
