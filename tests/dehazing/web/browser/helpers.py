"""Actions and checks that the browser tests share."""

import base64
import shlex

import cv2
import numpy as np
from playwright.sync_api import expect

TIMEOUT_SECONDS = 60
MAX_PREVIEW_ERROR = 2  # In 8-bit levels.


def expect_state(page, state):
    expect(page.locator("body")).to_have_attribute("data-state", state)


def expect_photo(page, name):
    expect(page.locator("h1")).to_have_text(name)
    expect_state(page, "ready")


def read_canvas(page, canvas_id="after"):
    """Wait for the current frame, and return a canvas as uint8 RGB of shape (H, W, 3)."""
    expect_state(page, "ready")
    url = page.evaluate("id => document.getElementById(id).toDataURL()", canvas_id)
    content = np.frombuffer(base64.b64decode(url.partition(",")[2]), np.uint8)
    return cv2.imdecode(content, cv2.IMREAD_COLOR_RGB)


def assert_canvas_matches(page, expected):
    assert cv2.absdiff(read_canvas(page), expected).max() <= MAX_PREVIEW_ERROR


def read_command_arguments(page):
    """Wait for the shown command, and return its arguments."""
    expect(page.locator("#command")).to_contain_text("dehaze")
    program, *arguments = shlex.split(page.locator("#command").text_content())
    assert program == "dehaze"
    return arguments


def click_button(page, name):
    page.get_by_role("button", name=name, exact=True).click()


def save_photos(page, button_name="Save"):
    click_button(page, button_name)
    expect(page.locator("#status")).to_contain_text("Saved")


def expect_ticks(page, names):
    expect(page.locator("#strip .saved span")).to_have_text(names)


def get_photo_position(page, x, y):
    """Return the page's coordinates of a point in fractions of the shown image's size."""
    box = page.locator("#frame").bounding_box()
    return box["x"] + x * box["width"], box["y"] + y * box["height"]


def drag_on_photo(page, start, end):
    page.mouse.move(*get_photo_position(page, *start))
    page.mouse.down()
    page.mouse.move(*get_photo_position(page, *end), steps=4)
    page.mouse.up()


def is_on_screen(page, selector):
    box = page.locator(selector).bounding_box()
    width, height = page.viewport_size["width"], page.viewport_size["height"]
    return 0 <= box["x"] <= width - box["width"] and 0 <= box["y"] <= height - box["height"]
