"""What the web UI shows is true: its command, its labels, its ticks and its images."""

import os
import subprocess
import sys

import cv2
import numpy as np
from playwright.sync_api import expect

from dehazing.evaluation import report
from dehazing.evaluation.cases import Case
from dehazing.evaluation.results import evaluate_models
from dehazing.imaging.pixels import resize_image
from dehazing.photos import Photo, read_rgb, write_photo
from dehazing.web import model_menu, preview, routes, saving
from tests.dehazing.web.browser.helpers import (
    TIMEOUT_SECONDS,
    assert_canvas_matches,
    click_button,
    expect_photo,
    expect_state,
    expect_ticks,
    read_canvas,
    read_command_arguments,
    save_photos,
)

MARKUP_NAME = "c <img src=x onerror=alert(1)> $(it's).png"


def test_shown_command_writes_the_saved_file_from_a_shell(
    open_page, exit_stack, input_directory, tmp_path, settings_path, field_model_path
):
    (input_directory / "a.png").rename(input_directory / MARKUP_NAME)
    server_command = [sys.executable, "-m", "dehazing.cli.web_ui", "--nobrowser", input_directory]
    server_command += [f"--model={field_model_path}", f"--settings_file={settings_path}"]
    server_command += ["-o", "new.photos"]
    server = subprocess.Popen(server_command, stdout=subprocess.PIPE, text=True, cwd=tmp_path)
    exit_stack.enter_context(server)
    exit_stack.callback(server.terminate)
    page = open_page(server.stdout.readline().strip())
    expect_photo(page, "b.png")
    page.keyboard.press("ArrowRight")
    expect_photo(page, MARKUP_NAME)
    for name, value in {"distance": "0.6", "keep_hue": "0.3", "exposure": "-0.25"}.items():
        page.locator(f"#{name}").fill(value)
    save_photos(page)
    target = tmp_path / "new.photos" / MARKUP_NAME
    assert_canvas_matches(page, read_rgb(target))

    saved_content = target.read_bytes()
    target.unlink()
    target.parent.rmdir()
    shell_function = f'dehaze() {{ "{sys.executable}" -m dehazing.cli.dehaze "$@"; }}'
    command = page.locator("#command").text_content()
    subprocess.run(["sh", "-c", f"{shell_function}; {command}"], cwd=input_directory, check=True)
    assert target.read_bytes() == saved_content

    server.terminate()
    expect(page.locator("#disconnected")).to_be_visible()


def test_command_is_withheld_while_a_model_loads_and_then_has_the_latest_slider(
    page, pause_function
):
    _, may_continue = pause_function(model_menu, "load")
    page.get_by_label("Model").select_option("dcp")
    page.locator("#strength").fill("0.5")
    expect(page.locator("#busy")).to_have_text("Updating…")
    expect(page.locator("#command")).to_have_text("")
    may_continue.set()
    assert read_command_arguments(page)[-2:] == ["--model=dcp", "--strength=0.5"]
    expect(page.locator("#busy")).to_be_hidden()


def test_command_for_an_upload_writes_the_saved_file(
    start_server, open_page, input_directory, tmp_path, dehaze
):
    page = open_page(start_server())
    expect_state(page, "empty")
    page.locator("#files").set_input_files(input_directory / "b.png")
    expect_photo(page, "b.png")
    save_photos(page)
    target = tmp_path / "b_dehazed.png"
    saved_content = target.read_bytes()
    target.unlink()
    assert dehaze(*read_command_arguments(page))[0] == 0
    assert target.read_bytes() == saved_content


def test_photo_adjusted_during_a_save_is_not_ticked(page, pause_function):
    is_waiting, may_continue = pause_function(saving, "run_jobs")
    click_button(page, "Save all")
    assert is_waiting.wait(TIMEOUT_SECONDS)
    page.locator("#strength").fill("0.5")
    may_continue.set()
    expect(page.locator("#status")).to_contain_text("Saved 2 photos")
    expect_ticks(page, ["b.png"])
    click_button(page, "Undo")
    expect_ticks(page, ["a.png", "b.png"])


def test_labels_change_with_their_image_and_not_before(page, pause_function):
    _, may_continue = pause_function(routes, "render_frame")
    page.keyboard.press("h")
    page.keyboard.press("ArrowRight")
    expect(page.locator("#busy")).to_have_text("Opening b.png…")
    expect(page.locator("h1")).to_have_text("a.png")
    expect(page.locator("#photo-info")).to_have_text("1 of 2 · 741 × 500")
    expect(page.locator("#after-label")).to_have_text("After")
    may_continue.set()
    expect_photo(page, "b.png")
    expect(page.locator("#photo-info")).to_have_text("2 of 2 · 300 × 200")
    expect(page.locator("#after-label")).to_have_text("Haze map")


def test_file_edited_on_disk_gets_a_new_before_and_loses_its_tick(page, input_directory, scene):
    save_photos(page)
    expect_ticks(page, ["a.png"])
    path = input_directory / "a.png"
    mtime_ns = path.stat().st_mtime_ns
    edited = scene.hazy[::-1].copy()
    write_photo(Photo(edited), path)
    os.utime(path, ns=(mtime_ns, mtime_ns))
    expect_ticks(page, [])
    assert np.array_equal(read_canvas(page, "before"), edited)


def test_zoom_is_not_stretched_in_a_window_of_5120_device_pixels(
    start_server, open_page, tmp_path, scene
):
    write_photo(Photo(cv2.resize(scene.hazy, (6000, 100))), tmp_path / "wide.png")
    page = open_page(start_server("wide.png"), width=2560, height=400, device_scale_factor=2)
    expect_state(page, "ready")
    page.keyboard.press("z")
    height, width = read_canvas(page).shape[:2]
    box = page.locator("#after").bounding_box()
    assert width > 4096
    assert (2 * box["width"], 2 * box["height"]) == (width, height)


def test_controls_without_an_effect_say_why(page):
    page.locator("#strength").fill("0")
    expect(page.locator("#keep_hue-note")).to_have_text("No haze is removed, so no hue changes.")
    page.locator("#strength").fill("1")
    expect(page.locator("#keep_hue-note")).to_be_hidden()
    page.keyboard.press("r")
    expect(page.locator("#status")).to_have_text("These are the defaults.")


def test_report_menus_name_the_shown_images_after_back(open_page, tmp_path, hazy):
    html_report = report.Report()
    methods = {"copy": np.copy, "dark": lambda image: image // 2}
    cases = [Case("a.png", hazy, None)]
    scores = evaluate_models(methods, cases, on_case_scored=html_report.add_case)
    html_report.write_html(scores, tmp_path / "report.html")
    (tmp_path / "other.html").write_text("<p>Another page")
    page = open_page((tmp_path / "report.html").as_uri())
    page.locator("#right").select_option("dark")
    page.get_by_role("slider").fill("20")
    page.goto((tmp_path / "other.html").as_uri())
    page.evaluate("history.back()")
    expect(page.locator("figure .right")).to_be_visible()
    page.wait_for_function("document.readyState === 'complete'")
    method = page.locator("#right").input_value()
    assert page.locator("figure .right").get_attribute("alt").startswith(method)
    offset = page.locator(".comparison").evaluate(
        "element => getComputedStyle(element).getPropertyValue('--divider-offset')"
    )
    assert offset == f"{page.get_by_role('slider').input_value()}%"


def test_fitted_view_of_a_large_photo_settles_on_the_saved_file(
    start_server, open_page, scene, tmp_path, monkeypatch
):
    monkeypatch.setattr(preview, "MAX_EXACT_PIXELS", 0)
    noise = np.random.default_rng(0).integers(0, 30, (1000, 1482, 3), np.uint8)
    pixels = cv2.add(cv2.resize(scene.hazy, (1482, 1000)), noise)
    write_photo(Photo(pixels), tmp_path / "large.png")
    page = open_page(start_server(tmp_path / "large.png"))
    expect_photo(page, "large.png")
    page.locator("#strength").fill("1.8")
    save_photos(page)
    expect(page.locator("body")).to_have_attribute("data-exact", "true")
    shown = read_canvas(page)
    expected = resize_image(read_rgb(tmp_path / "large_dehazed.png"), *shown.shape[1::-1])
    assert cv2.absdiff(shown, expected).max() <= 2
