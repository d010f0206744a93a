// The keyboard shortcuts that index.html lists under "Keys". They work wherever the focus is.

import { getElement } from "./dom.js";
import { DIRECTIONS_BY_KEY, panView } from "./navigation.js";
import { getAdjacentPhoto, getCurrentPhoto, state, updateState } from "./state.js";
import { removePhoto } from "./strip.js";

const PAN_STEP_CSS_PIXELS = 120;
const PHOTO_OFFSETS_BY_KEY = { ArrowLeft: -1, ArrowRight: 1, PageUp: -1, PageDown: 1 };
const BUTTON_IDS_BY_SHORTCUT = {
  "b": "compare",
  "z": "zoom",
  "h": "haze",
  "j": "clipping",
  "w": "eyedropper",
  "r": "reset",
  "o": "add",
  "s": "save",
  "shift+s": "save-all",
  "ctrl+z": "undo",
  "ctrl+shift+z": "redo",
  "ctrl+y": "redo",
};

function formatShortcut({ ctrlKey, metaKey, shiftKey, key }) {
  return `${ctrlKey || metaKey ? "ctrl+" : ""}${shiftKey ? "shift+" : ""}${key.toLowerCase()}`;
}

/** Return whether the focused element needs the arrow key itself. */
function isNativeArrowKey({ key, target }) {
  const isVertical = key === "ArrowUp" || key === "ArrowDown";
  return target.matches("input") || (isVertical && target.matches("select"));
}

function selectAdjacentPhoto(offset) {
  const photo = getAdjacentPhoto(offset);
  if (photo) updateState({ selectedKey: photo.key });
}

function leaveControl() {
  updateState({ tool: null });
  getElement("viewport").focus();
}

/** Return the function that a key press calls, or undefined if it is left to the browser. */
function findAction(event) {
  const { key } = event;
  const buttonId = BUTTON_IDS_BY_SHORTCUT[formatShortcut(event)];
  if (buttonId) return () => getElement(buttonId).click();
  if (event.ctrlKey || event.metaKey) return undefined;
  if (key in DIRECTIONS_BY_KEY) {
    if (isNativeArrowKey(event)) return undefined;
    const distances = DIRECTIONS_BY_KEY[key].map((direction) => direction * PAN_STEP_CSS_PIXELS);
    if (state.zoomCentre) return () => panView(...distances);
  }
  if (key in PHOTO_OFFSETS_BY_KEY) return () => selectAdjacentPhoto(PHOTO_OFFSETS_BY_KEY[key]);
  if (key === "Escape") return leaveControl;
  if (key === "Delete" && getCurrentPhoto()) return () => removePhoto(getCurrentPhoto());
  const slider = getElement("sliders").querySelectorAll("input")[Number(key) - 1];
  return slider && (() => slider.focus());
}

function handleKey(event) {
  if (event.altKey || getElement("replace-dialog").open) return;
  const action = findAction(event);
  // A focused menu would select the option that starts with a typed letter.
  const isTypeAhead = event.target.matches("select") && /^\S$/.test(formatShortcut(event));
  if (action || isTypeAhead) event.preventDefault();
  action?.();
}

/** Handle the shortcuts. */
export function initializeKeyboard() {
  document.onkeydown = handleKey;
}
