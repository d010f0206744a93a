"""Nothing is lost unasked: files, errors, settings and ticks."""

from playwright.sync_api import expect

from dehazing.web import saving
from tests.dehazing.web.browser.helpers import (
    click_button,
    expect_photo,
    expect_state,
    expect_ticks,
    save_photos,
)


def set_slider_and_wait_until_stored(page, name, value):
    with page.expect_response("**/records"):
        page.locator(f"#{name}").fill(value)


def test_replace_dialog_names_its_files_and_keeps_earlier_errors(
    start_server, open_page, input_directory, output_directory
):
    (input_directory / "c.jpg").write_text("not a photo")
    output_directory.mkdir()
    targets = [output_directory / "a.png", output_directory / "b.png"]
    for target in targets:
        target.write_text("another file")
    page = open_page(start_server(input_directory))
    expect_state(page, "ready")
    click_button(page, "Save all")
    expect(page.locator("#replace-files li")).to_have_text(list(map(str, targets)))
    expect(page.locator("#replace-errors")).to_contain_text("c.jpg")
    click_button(page, "Keep")
    expect(page.locator("#status")).to_have_text("Kept 2 existing files.")
    assert [target.read_text() for target in targets] == ["another file"] * 2

    click_button(page, "Save all")
    click_button(page, "Replace")
    expect(page.locator("#status")).to_contain_text("Saved 2 photos")
    expect(page.locator("#errors")).to_contain_text("c.jpg")
    assert all(target.read_bytes().startswith(b"\x89PNG") for target in targets)


def test_apply_to_all_can_be_undone_and_redone(page):
    page.locator("#strength").fill("0.4")
    page.keyboard.press("PageDown")
    page.locator("#strength").fill("1.6")
    click_button(page, "Apply to all")
    for shortcut, expected_strength in [("Control+z", "0.4"), ("Control+Shift+z", "1.6")]:
        page.keyboard.press(shortcut)
        page.keyboard.press("PageUp")
        expect_photo(page, "a.png")
        expect(page.locator("#strength")).to_have_value(expected_strength)


def test_two_tabs_keep_each_others_settings(page, open_page):
    other_page = open_page(page.url)
    expect_state(other_page, "ready")
    # Neither tab learns of the other's change before it makes its own.
    other_page.route("**/revision?*", lambda route: route.abort())
    set_slider_and_wait_until_stored(page, "strength", "0.4")
    set_slider_and_wait_until_stored(other_page, "distance", "0.7")
    other_page.reload()
    expect(other_page.locator("#strength")).to_have_value("0.4")
    expect(other_page.locator("#distance")).to_have_value("0.7")
    page.bring_to_front()
    expect(page.locator("#distance")).to_have_value("0.7")


def test_ticks_survive_a_reload_and_a_restart_but_not_a_deleted_result(
    page, start_server, input_directory, output_directory
):
    page.locator("#strength").fill("0.4")
    save_photos(page, "Save all")
    page.reload()
    expect_ticks(page, ["a.png", "b.png"])
    (output_directory / "b.png").unlink()
    page.goto(start_server(input_directory))
    expect_ticks(page, ["a.png"])


def test_settings_of_an_upload_survive_a_restart(start_server, open_page, input_directory):
    page = open_page(start_server())
    expect_state(page, "empty")
    page.locator("#files").set_input_files(input_directory / "b.png")
    expect_photo(page, "b.png")
    set_slider_and_wait_until_stored(page, "distance", "0.7")
    page.goto(start_server())
    expect_state(page, "empty")
    page.locator("#files").set_input_files(input_directory / "b.png")
    expect(page.locator("#distance")).to_have_value("0.7")


def test_saving_continues_across_a_reload_and_can_be_cancelled(
    start_server, open_page, input_directory, output_directory, pause_function
):
    for index in range(8):
        (input_directory / f"b{index}.png").hardlink_to(input_directory / "b.png")
    page = open_page(start_server(input_directory))
    expect_state(page, "ready")
    _, may_continue = pause_function(saving, "run_jobs")
    click_button(page, "Save all")
    expect(page.locator("#save-count")).to_have_text("Saving: 0 of 10 done")
    page.reload()
    with page.expect_response("**/cancel"):
        click_button(page, "Cancel")
    may_continue.set()
    saved_count = saving.get_photo_worker_count()
    expect(page.locator("#status")).to_contain_text(f"Cancelled, with {10 - saved_count} left.")
    assert len(list(output_directory.iterdir())) == saved_count
