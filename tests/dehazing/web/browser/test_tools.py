"""Masks, the eyedropper, the histogram and --together."""

import re
import shutil

import numpy as np
from playwright.sync_api import expect

from dehazing.photos import Photo, read_rgb, write_photo
from tests.dehazing.web.browser.helpers import (
    assert_canvas_matches,
    click_button,
    drag_on_photo,
    expect_photo,
    expect_state,
    expect_ticks,
    get_photo_position,
    read_canvas,
    read_command_arguments,
    save_photos,
)


def read_files(directory):
    return {path.name: path.read_bytes() for path in directory.iterdir()}


def test_brush_changes_only_what_it_covers_and_can_be_undone(page, scene):
    unmasked = read_canvas(page)
    page.locator("#mask-panel summary").click()
    click_button(page, "Brush")
    page.get_by_label("Softness").fill("0.4")
    drag_on_photo(page, (0.2, 0.3), (0.6, 0.3))
    click_button(page, "Undo")  # The stroke is one step.
    expect(page.locator("#mask-summary")).to_have_text("None")
    click_button(page, "Redo")
    with_overlay = read_canvas(page)
    click_button(page, "Overlay")
    masked = read_canvas(page)
    inside, outside = np.s_[145:155, 150:440], np.s_[200:]
    assert np.array_equal(masked[inside], unmasked[inside])
    assert np.array_equal(masked[outside], scene.hazy[outside])
    assert not np.array_equal(with_overlay[inside], masked[inside])

    click_button(page, "Invert")
    inverted = read_canvas(page)
    assert np.array_equal(inverted[inside], scene.hazy[inside])
    assert np.array_equal(inverted[outside], unmasked[outside])
    click_button(page, "Clear")
    assert np.array_equal(read_canvas(page), unmasked)
    click_button(page, "Undo")
    with page.expect_response(lambda response: response.url.endswith("records")):
        click_button(page, "Undo")
    assert np.array_equal(read_canvas(page), masked)
    page.reload()
    assert np.array_equal(read_canvas(page), masked)


def test_saved_mask_lets_the_shown_command_reproduce_the_result(page, output_directory, dehaze):
    page.locator("#mask-panel summary").click()
    click_button(page, "Depth")
    page.locator("#depth-near").fill("0.5")
    click_button(page, "Gradient")
    drag_on_photo(page, (0.5, 0.1), (0.5, 0.5))
    click_button(page, "Brush")
    click_button(page, "Erase effect")
    drag_on_photo(page, (0.1, 0.1), (0.5, 0.2))
    click_button(page, "Overlay")
    expect(page.locator("#command-note")).to_contain_text("Save this photo first")
    save_photos(page)
    expect_ticks(page, ["a.png"])
    assert_canvas_matches(page, read_rgb(output_directory / "a.png"))

    saved_files = read_files(output_directory)
    assert saved_files.keys() == {"a.png", "a.png.mask.png"}
    arguments = read_command_arguments(page)
    (output_directory / "a.png").unlink()
    assert dehaze(*arguments)[0] == 0
    assert read_files(output_directory) == saved_files

    click_button(page, "Invert")
    expect(page.locator("#command-note")).to_contain_text("Save this photo first")
    click_button(page, "Save")
    expect(page.locator("#replace-files li")).to_contain_text(["a.png", "a.png.mask.png"])


def test_eyedropper_picks_the_hazy_colour_and_raises_neutral(
    start_server, open_page, tmp_path, scene
):
    pixels = scene.hazy.copy()
    pixels[50:150, 500:650] = (210, 160, 100)
    write_photo(Photo(pixels), tmp_path / "sand.png")
    page = open_page(start_server("sand.png"))
    expect_state(page, "ready")
    click_button(page, "Pick")
    page.mouse.click(*get_photo_position(page, 0.78, 0.2))
    expect(page.locator("#haze-colour")).to_have_text("d2a064")
    assert read_command_arguments(page)[-2:] == ["--neutral=1", "--haze_colour=d2a064"]
    page.locator("#neutral").fill("0")
    expect(page.locator("#haze-colour-note")).to_have_text("No effect while Neutral is 0.")


def test_histogram_warns_of_clipping_and_marks_it(page, field_model, scene):
    score = field_model.estimate_haze(scene.hazy)
    expect(page.locator("#haze-score")).to_have_text(f"Haze score {score:.2f}")
    page.locator("#exposure").fill("2")
    is_clipped = read_canvas(page).max(axis=2) == 255
    expect(page.locator("#highlights")).to_have_text(f"{100 * is_clipped.mean():.1f}% clipped")
    page.keyboard.press("j")
    assert np.array_equal((read_canvas(page) == (255, 0, 0)).all(axis=2), is_clipped)


def test_together_preview_saved_files_and_command_agree(
    start_server, open_page, input_directory, output_directory, scene, dehaze
):
    write_photo(Photo(scene.hazy[:, :500]), input_directory / "a.png")
    write_photo(Photo(np.uint8(0.8 * scene.hazy[:, 200:])), input_directory / "b.png")
    page = open_page(start_server(input_directory))
    separate = read_canvas(page)
    click_button(page, "Together")
    assert np.abs(read_canvas(page) - separate.astype(int)).mean() > 2
    page.locator("#distance").fill("0.5")
    page.locator("#neutral").fill("0.5")
    save_photos(page, "Save all")
    assert_canvas_matches(page, read_rgb(output_directory / "a.png"))
    page.keyboard.press("ArrowRight")
    expect_photo(page, "b.png")
    assert_canvas_matches(page, read_rgb(output_directory / "b.png"))

    saved_files = read_files(output_directory)
    arguments = read_command_arguments(page)
    shutil.rmtree(output_directory)
    assert dehaze(*arguments)[0] == 0
    assert read_files(output_directory) == saved_files
    click_button(page, "Together")
    expect(page.locator("#distance")).to_have_value("0")
    expect(page.locator("#command")).to_have_text(re.compile(r"^dehaze (?!.*--together)"))
