// A labelled slider, which a finger moves only by dragging sideways or by tapping.

import { cloneTemplate, setText } from "./dom.js";

const MIN_DRAG_CSS_PIXELS = 8;

/** One row with a label, a range input, its value, and a note. */
export class Slider {
  element = cloneTemplate("slider-template");
  #input = this.element.querySelector("input");
  #value = 0;
  #touch = null; // While a finger is down: its start, and `direction` once that is known.

  /**
   * @param {object} options `id`, `label`, `description`, `minimum`, `maximum`, and:
   * @param {number} options.defaultValue A double click restores it.
   * @param {(value: number) => void} options.onInput Is called for each move.
   * @param {() => void} [options.onCommit] Is called when a drag ends, and after a key press.
   */
  constructor({ id, label, description, minimum, maximum, defaultValue, onInput, onCommit }) {
    const input = this.#input;
    Object.assign(input, { id, min: minimum, max: maximum });
    Object.assign(this.element.querySelector("label"), { htmlFor: id, textContent: label });
    this.element.title = description;
    this.element.querySelector("small").id = `${id}-note`;
    input.setAttribute("aria-describedby", `${id}-note`);

    let hasMoved = false;
    const moveTo = (value) => {
      hasMoved = true;
      onInput(value);
    };
    const commitMove = () => {
      if (hasMoved) onCommit?.();
      hasMoved = false;
    };
    input.oninput = () => {
      // Browsers move the thumb to a finger at once, even if that goes on to scroll the panel.
      if (this.#touch && this.#touch.direction !== "horizontal") input.value = this.#value;
      else moveTo(input.valueAsNumber);
    };
    // No change event follows a drag that ends at its initial value.
    for (const type of ["change", "pointerup", "touchend", "touchcancel", "blur"]) {
      input.addEventListener(type, commitMove);
    }
    input.ondblclick = () => {
      moveTo(defaultValue);
      commitMove();
    };
    this.#trackTouches();
  }

  /** Show `value`. */
  setValue(value) {
    this.#value = value;
    if (this.#input.valueAsNumber !== value) this.#input.value = value;
    setText(this.element.querySelector("output"), value.toFixed(2));
  }

  /** Show why the slider has no effect, or nothing if `reason` is empty. */
  setInactiveReason(reason) {
    this.element.classList.toggle("inactive", Boolean(reason));
    setText(this.element.querySelector("small"), reason ?? "");
  }

  #trackTouches() {
    const listen = (type, listener) =>
      this.element.addEventListener(type, listener, { capture: true, passive: true });
    listen("touchstart", ({ changedTouches: [start] }) => {
      this.#touch = { start };
    });
    listen("touchmove", ({ changedTouches: [{ clientX, clientY }] }) => {
      if (!this.#touch) return;
      const distanceX = Math.abs(clientX - this.#touch.start.clientX);
      const distanceY = Math.abs(clientY - this.#touch.start.clientY);
      if (Math.max(distanceX, distanceY) < MIN_DRAG_CSS_PIXELS) return;
      this.#touch.direction ??= distanceX > distanceY ? "horizontal" : "vertical";
    });
    for (const type of ["touchend", "touchcancel"]) {
      listen(type, () => {
        this.#touch = null;
      });
    }
  }
}
