"""The keyboard, touch, the wheel and drops."""

from playwright.sync_api import expect

from dehazing.photos import Photo, write_photo
from tests.dehazing.web.browser.helpers import (
    assert_canvas_matches,
    click_button,
    expect_photo,
    expect_state,
    is_on_screen,
)

PHONE = {"width": 360, "height": 700}
TOUCH_STEP_COUNT = 6


def swipe_finger(page, x, y, delta_x, delta_y):
    session = page.context.new_cdp_session(page)

    def send_touch(event_type, points):
        session.send("Input.dispatchTouchEvent", {"type": event_type, "touchPoints": points})

    send_touch("touchStart", [{"x": x, "y": y}])
    for step in range(1, TOUCH_STEP_COUNT + 1):
        fraction = step / TOUCH_STEP_COUNT
        send_touch("touchMove", [{"x": x + fraction * delta_x, "y": y + fraction * delta_y}])
    send_touch("touchEnd", [])


def test_shortcuts_work_while_the_model_menu_has_the_focus(page):
    menu = page.get_by_label("Model")
    menu.focus()
    menu.select_option("dcp")
    page.keyboard.press("h")
    expect(page.locator("#after-label")).to_have_text("Haze map")
    page.keyboard.press("p")  # The first letter of pix2pix.
    expect(menu).to_have_value("dcp")
    page.keyboard.press("ArrowRight")
    expect_photo(page, "b.png")
    page.keyboard.press("2")
    expect(page.locator("#distance")).to_be_focused()


def test_arrow_keys_pan_directly_after_zooming(
    start_server, open_page, input_directory, field_model, scene
):
    page = open_page(start_server(input_directory), **PHONE)
    expect_state(page, "ready")
    page.locator("#denoise").fill("0")  # The focus is now on a slider.
    for key in ["z", *["ArrowLeft", "ArrowUp"] * 3]:
        page.keyboard.press(key)
    height = page.evaluate("document.getElementById('viewport').clientHeight")
    assert_canvas_matches(page, field_model(scene.hazy)[:height, : PHONE["width"]])
    assert page.evaluate("document.documentElement.scrollWidth") == PHONE["width"]


def test_finger_moves_a_slider_only_sideways(start_server, open_page, input_directory):
    page = open_page(start_server(input_directory), **PHONE, has_touch=True, is_mobile=True)
    expect_state(page, "ready")
    box = page.locator("#strength").bounding_box()
    x, y = box["x"] + 0.8 * box["width"], box["y"] + box["height"] / 2
    swipe_finger(page, x, y, -box["width"], 0)
    expect(page.locator("#strength")).to_have_value("0")
    swipe_finger(page, x, y, 2, -80)
    page.wait_for_function("() => document.getElementById('panel').scrollTop > 0")
    expect(page.locator("#strength")).to_have_value("0")


def test_errors_are_on_screen_on_a_phone_and_name_no_temporary_path(
    start_server, open_page, tmp_path
):
    paths = [tmp_path / "damaged.jpg", tmp_path / "notes.txt"]
    for path in paths:
        path.write_text("not a photo")
    page = open_page(start_server(), **PHONE)
    expect_state(page, "empty")
    page.locator("#files").set_input_files(paths)
    expect(page.locator("#errors")).to_contain_text("notes.txt is not a JPEG")
    expect_state(page, "error")
    assert page.locator("#notice-message").inner_text().startswith("damaged.jpg: ")
    click_button(page, "Save")
    expect(page.locator("#errors li")).to_have_count(2)
    assert page.locator("#errors li").last.inner_text().startswith("damaged.jpg: ")
    assert is_on_screen(page, "#errors")


def test_film_strip_sorts_numbers_scrolls_and_removes(start_server, open_page, tmp_path, hazy):
    names = [f"IMG_{number}.png" for number in range(1, 16)]
    for name in names:
        write_photo(Photo(hazy), tmp_path / "in" / name)
    page = open_page(start_server("in"))
    captions = page.locator("#strip > :not([hidden]) span")
    expect(captions).to_have_text(names)
    click_button(page, "Remove IMG_1.png")
    expect_photo(page, "IMG_2.png")
    page.keyboard.press("Delete")
    expect(captions).to_have_text(names[2:])
    click_button(page, "Undo")
    expect(captions).to_have_text(names[1:])
    page.locator("#strip").hover()
    page.mouse.wheel(0, 300)
    page.wait_for_function("() => document.getElementById('strip').scrollLeft > 100")
    click_button(page, "Save all")
    expect(page.locator("#status")).to_contain_text("Saved 14 photos")
    assert (tmp_path / "in/IMG_1.png").exists()


def test_dropped_directory_adds_its_photos(start_server, open_page, input_directory, hazy):
    for name in ["nested/10.png", "nested/9.png", "a_dehazed.png", "a.png.mask.png", ".hidden.png"]:
        write_photo(Photo(hazy), input_directory / name)
    (input_directory / "notes.txt").write_text("not a photo")
    page = open_page(start_server())
    expect_state(page, "empty")
    session = page.context.new_cdp_session(page)
    data = {"items": [], "files": [str(input_directory)], "dragOperationsMask": 1}
    for event_type in ("dragEnter", "dragOver", "drop"):
        event = {"type": event_type, "x": 300, "y": 300, "data": data}
        session.send("Input.dispatchDragEvent", event)
    expect(page.locator("#status")).to_have_text("Added 4 photos.")
    expect(page.locator("#strip span")).to_have_text(["a.png", "b.png", "9.png", "10.png"])
    expect(page.locator("#errors")).to_be_hidden()
