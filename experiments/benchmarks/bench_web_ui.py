"""Measures the latency of `dehaze-ui` in Chromium: startup, changing photos, sliders and masks."""

import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from playwright.sync_api import Locator, Page, sync_playwright
from timing import make_noisy_photo, measure_median_seconds, print_header, print_row

from dehazing.photos import Photo, read_photo, write_photo

PHOTO_COUNT = 2000
PHOTO_PAUSE_MS = 2000  # Long enough for the next photo to be prefetched.
MOVE_PAUSE_MS = 30  # As in a drag, during which no draft is refined.
MOVE_COUNT = 15
READY_SELECTOR = "body[data-state=ready]"
SLIDER_NAMES = ("strength", "distance", "neutral", "keep_hue", "exposure", "brighten", "denoise")
# It measures from the next input event to the next image that is drawn, and to the complete frame.
START_TIMER_SCRIPT = """(eventType) => {
    const prototype = CanvasRenderingContext2D.prototype;
    window.nativePutImageData ??= prototype.putImageData;
    const started = new Promise((resolve) => {
        const options = { capture: true, once: true };
        addEventListener(eventType, () => resolve(performance.now()), options);
    });
    const measure = (subscribe) => started.then(async (startTime) => {
        await new Promise(subscribe);
        return performance.now() - startTime;
    });
    window.drawnMs = measure((resolve) => {
        prototype.putImageData = function (...values) {
            nativePutImageData.apply(this, values);
            resolve();
        };
    });
    window.completeMs = measure((resolve) => {
        const observer = new MutationObserver(() => {
            if (document.body.dataset.state !== "ready") return;
            observer.disconnect();
            resolve();
        });
        observer.observe(document.body, { attributes: true });
    });
}"""

type Action = Callable[[int], object]  # It takes the index of the repetition.


def create_photos(directory: Path) -> None:
    """Write PHOTO_COUNT hard links to one 24-megapixel JPEG, starting with 0.jpg."""
    first_path = directory / "0.jpg"
    write_photo(Photo(make_noisy_photo(6000, 4000)), first_path, quality=90)
    for index in range(1, PHOTO_COUNT):
        first_path.with_stem(str(index)).hardlink_to(first_path)


def measure_latency_ms(
    page: Page, event_type: str, action: Action, count: int, pause_ms: int
) -> int:
    """Return the median time from the event of `action` until an image is drawn."""
    latencies = []
    for index in range(count):
        page.wait_for_timeout(pause_ms)
        page.evaluate(START_TIMER_SCRIPT, event_type)
        action(index)
        latencies.append(page.evaluate("window.drawnMs"))
    return round(statistics.median(latencies))


def benchmark_drag(page: Page, label: str, event_type: str, move: Action) -> None:
    """Print the latency of each move of a drag, and that of the complete frame after the last."""
    latency_ms = measure_latency_ms(page, event_type, move, MOVE_COUNT, MOVE_PAUSE_MS)
    print_row([label, latency_ms, round(page.evaluate("window.completeMs"))])


def benchmark_navigation(page: Page) -> None:
    """Print the latency of opening a photo, with and without prefetching."""
    for label, indices in [("The next photo", range(1, 6)), ("Another photo", (9, 7, 1, 5, 3))]:
        buttons = [page.locator(".thumbnail").nth(index) for index in indices]

        def click_thumbnail(index: int, buttons: list[Locator] = buttons) -> None:
            buttons[index].click()

        latency_ms = measure_latency_ms(
            page, "click", click_thumbnail, len(buttons), PHOTO_PAUSE_MS
        )
        print_row([label, latency_ms, latency_ms])
    page.wait_for_timeout(PHOTO_PAUSE_MS)


def benchmark_slider(page: Page, slider_id: str, label: str) -> None:
    """Print the latency of dragging a slider from 25% to 95% of its range."""
    slider = page.locator(f"#{slider_id}")
    slider.scroll_into_view_if_needed()
    box = slider.bounding_box()

    def move_to(index: int) -> None:
        fraction = 0.25 + 0.7 * (index + 1) / MOVE_COUNT
        page.mouse.move(box["x"] + fraction * box["width"], box["y"] + box["height"] / 2)

    move_to(-1)
    page.mouse.down()
    page.wait_for_selector(READY_SELECTOR)
    benchmark_drag(page, label, "input", move_to)
    page.mouse.up()


def benchmark_tool(page: Page, tool: str, label: str) -> None:
    """Print the latency of dragging the brush or a gradient, with the mask's overlay."""
    page.click(f"#{tool}")
    page.wait_for_selector(READY_SELECTOR)
    box = page.locator("#frame").bounding_box()

    def move_to(index: int) -> None:
        fraction = 0.2 + 0.6 * (index + 1) / MOVE_COUNT
        page.mouse.move(box["x"] + fraction * box["width"], box["y"] + fraction * box["height"])

    move_to(-1)
    page.mouse.down()
    page.wait_for_selector(READY_SELECTOR)
    benchmark_drag(page, label, "pointermove", move_to)
    page.mouse.up()
    page.click("#mask-clear")


def benchmark_controls(page: Page, view: str) -> None:
    """Print the latency of each slider and of each mask tool, in the current `view`."""
    for name in SLIDER_NAMES:
        benchmark_slider(page, name, f"The {name} slider, {view}")
        page.click("#reset")
    for tool in ("brush", "gradient"):
        benchmark_tool(page, tool, f"The {tool}, {view}")
    page.click("#depth")
    benchmark_slider(page, "depth-near", f"The depth range, {view}")
    for name in SLIDER_NAMES[1:]:
        page.fill(f"#{name}", "0.5")
    benchmark_slider(page, "strength", f"The strength slider with every control in use, {view}")
    page.click("#mask-clear")
    page.click("#reset")


def benchmark_web_ui(page: Page, directory: Path) -> None:
    """Start `dehaze-ui` on the photos of `create_photos`, and print all rows."""
    title = "The web UI, 1440×900, on 24-megapixel JPEGs"
    print_header(title, "Action", "First image, ms", "Full resolution, ms")
    seconds = measure_median_seconds({"decode": lambda: read_photo(directory / "0.jpg")}, 5)
    print_row(["Decoding alone", "", round(1000 * seconds["decode"])])
    command = [Path(sys.executable).with_name("dehaze-ui"), directory, "--nobrowser"]
    command.append(f"--settings_file={directory}/settings.sqlite")
    start_time = time.perf_counter()
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            page.goto(server.stdout.readline())
            page.wait_for_selector(READY_SELECTOR)
            startup_ms = round(1000 * (time.perf_counter() - start_time))
            print_row([f"From the command to the first of {PHOTO_COUNT:,}", startup_ms, startup_ms])
            benchmark_navigation(page)
            page.click("#mask-panel summary")
            benchmark_controls(page, "fitted")
            page.click("#zoom")
            benchmark_controls(page, "at 100%")
        finally:
            server.terminate()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary_directory, sync_playwright() as playwright:
        create_photos(Path(temporary_directory))
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        browser_page = browser.new_page(viewport={"width": 1440, "height": 900})
        benchmark_web_ui(browser_page, Path(temporary_directory))
