// The view's modes, zooming, panning and the before/after divider. Points are [x, y].

import { bindButton } from "./buttons.js";
import { getElement, PRIMARY_BUTTON } from "./dom.js";
import { getCurrentDetails } from "./frames.js";
import { requirePhoto, state, updateState } from "./state.js";
import { clamp } from "./values.js";

const MAX_CLICK_DISTANCE_CSS_PIXELS = 4; // A pointer that moves further is dragging.
const DIVIDER_STEP_PERCENT = 2;
const IMAGE_CENTRE = [0.5, 0.5];
export const DIRECTIONS_BY_KEY = {
  ArrowLeft: [-1, 0],
  ArrowRight: [1, 0],
  ArrowUp: [0, -1],
  ArrowDown: [0, 1],
};

/** Return the pointer's position in the frame, in fractions of the frame's size. */
function getFramePoint(event) {
  const { left, top, width, height } = getElement("frame").getBoundingClientRect();
  return [(event.clientX - left) / width, (event.clientY - top) / height];
}

/** Return the pointer's position in the photo on the screen, in fractions of the photo's size. */
export function getPhotoPoint(event) {
  const { rect, width, height } = state.frame.details;
  const [x, y] = getFramePoint(event);
  return [(rect.left + x * rect.width) / width, (rect.top + y * rect.height) / height];
}

/** Move the view at 100% by a distance in CSS pixels, as far as the photo's edges allow. */
export function panView(...distances) {
  const details = getCurrentDetails();
  if (!details || !state.zoomCentre) return;
  const zoomCentre = ["width", "height"].map((side, axis) => {
    const margin = Math.min(1, state.viewport[side] / details[side]) / 2;
    const centre = clamp(state.zoomCentre[axis], margin, 1 - margin);
    return clamp(centre + (distances[axis] * devicePixelRatio) / details[side], margin, 1 - margin);
  });
  updateState({ zoomCentre });
}

function toggleZoom(centre) {
  updateState({ zoomCentre: state.zoomCentre ? null : centre });
  getElement("viewport").focus(); // The arrow keys then pan, and do not move a slider.
}

function getZoomInactiveReason() {
  const details = getCurrentDetails();
  const isFullSize = details && !state.zoomCentre && devicePixelRatio === 1
    && details.width <= state.frame.request.view.width
    && details.height <= state.frame.request.view.height;
  return isFullSize ? "This photo is already shown at 100%." : requirePhoto();
}

function bindModeButtons() {
  bindButton("compare", {
    // A stroke would be invisible on the "before" side, so comparing ends a tool.
    onClick: () => updateState({ isComparing: !state.isComparing, tool: null }),
    isPressed: () => state.isComparing,
    getInactiveReason: requirePhoto,
  });
  bindButton("zoom", {
    onClick: () => toggleZoom(IMAGE_CENTRE),
    isPressed: () => Boolean(state.zoomCentre),
    getInactiveReason: getZoomInactiveReason,
  });
  bindButton("haze", {
    onClick: () => updateState({ showsHazeMap: !state.showsHazeMap }),
    isPressed: () => state.showsHazeMap,
    getInactiveReason: () =>
      requirePhoto() ?? (state.showsHazeMap ? null : getCurrentDetails()?.inactive.transmission),
  });
}

function moveDivider(percent) {
  const position = clamp(percent, 0, 100);
  getElement("divider").ariaValueNow = Math.round(position);
  getElement("frame").style.setProperty("--divider-position", `${position}%`);
}

function bindDivider() {
  const divider = getElement("divider");
  moveDivider(50);
  divider.onpointerdown = (event) => {
    event.stopPropagation();
    divider.setPointerCapture(event.pointerId);
  };
  divider.onpointermove = (event) => {
    if (divider.hasPointerCapture(event.pointerId)) moveDivider(100 * getFramePoint(event)[0]);
  };
  divider.onkeydown = (event) => {
    if (!(event.key in DIRECTIONS_BY_KEY)) return;
    event.stopPropagation();
    const [direction] = DIRECTIONS_BY_KEY[event.key];
    moveDivider(Number(divider.ariaValueNow) + DIVIDER_STEP_PERCENT * direction);
  };
}

/** Without a tool, a click toggles the zoom and a drag pans. */
function bindPointer() {
  const frame = getElement("frame");
  let drag = null;
  frame.addEventListener("pointerdown", (event) => {
    if (event.button !== PRIMARY_BUTTON || (state.tool && state.tool !== "depth")) return;
    frame.setPointerCapture(event.pointerId);
    drag = { previousEvent: event, distance: 0 };
  });
  frame.addEventListener("pointermove", (event) => {
    if (!drag || event.pointerId !== drag.previousEvent.pointerId) return;
    const deltaX = drag.previousEvent.clientX - event.clientX;
    const deltaY = drag.previousEvent.clientY - event.clientY;
    drag = { previousEvent: event, distance: drag.distance + Math.hypot(deltaX, deltaY) };
    panView(deltaX, deltaY);
  });
  frame.addEventListener("pointerup", (event) => {
    const isClick = drag && drag.distance <= MAX_CLICK_DISTANCE_CSS_PIXELS;
    if (isClick && !getZoomInactiveReason()) toggleZoom(getPhotoPoint(event));
  });
  frame.addEventListener("lostpointercapture", () => {
    drag = null;
  });
  getElement("frame").addEventListener("wheel", (event) => {
    if (!event.ctrlKey) panView(event.deltaX, event.deltaY);
  }, { passive: true });
}

/** Bind the view's buttons, the divider, and the pointer on the photo. */
export function initializeNavigation() {
  bindModeButtons();
  bindDivider();
  bindPointer();
}
