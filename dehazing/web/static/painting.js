// Turns drags on the photo into the mask operations "brush" and "gradient".

import { getElement, PRIMARY_BUTTON } from "./dom.js";
import { commitPreview, previewSettings } from "./edits.js";
import { getCurrentDetails } from "./frames.js";
import { getPhotoPoint } from "./navigation.js";
import { getCurrentPhoto, getCurrentSettings, state, subscribe } from "./state.js";
import { clamp } from "./values.js";

const COORDINATE_DECIMALS = 4;
const MAX_OVERSHOOT = 1; // How far a point may lie outside the photo, in multiples of its size.
const MIN_STEP_CSS_PIXELS = 3;
const LABELS_BY_TOOL = { brush: "Brush stroke", gradient: "Gradient" };

let drag = null;

function getRoundedPoint(event) {
  return getPhotoPoint(event).map((coordinate) =>
    Number(clamp(coordinate, -MAX_OVERSHOOT, 1 + MAX_OVERSHOOT).toFixed(COORDINATE_DECIMALS)));
}

function measureDistance(firstEvent, secondEvent) {
  const deltaX = secondEvent.clientX - firstEvent.clientX;
  return Math.hypot(deltaX, secondEvent.clientY - firstEvent.clientY);
}

/** Place the guide's origin at the pointer of `event`, and give it a `shape` and CSS `style`. */
function showGuide(event, shape, style) {
  const { left, top } = getElement("frame").getBoundingClientRect();
  const guide = getElement("guide");
  guide.className = shape;
  guide.style.cssText = "";
  Object.assign(guide.style, style, {
    left: `${event.clientX - left}px`,
    top: `${event.clientY - top}px`,
  });
}

function hideGuide() {
  getElement("guide").className = "";
}

function showBrushOutline(event, radius) {
  const { width, height, rect } = state.frame.details;
  const cssPixelsPerPixel = getElement("frame").clientWidth / rect.width;
  const diameter = `${2 * radius * Math.max(width, height) * cssPixelsPerPixel}px`;
  showGuide(event, "circle", { width: diameter, height: diameter });
}

function showGradientLine(start, end) {
  const angle = Math.atan2(end.clientY - start.clientY, end.clientX - start.clientX);
  showGuide(start, "line", { width: `${measureDistance(start, end)}px`, rotate: `${angle}rad` });
}

function extendDrag(event) {
  const { operation, earlierOperations } = drag;
  const isBrush = operation.type === "brush";
  // A gradient has only its two ends.
  const earlierPoints = isBrush ? operation.points : operation.points.slice(0, 1);
  drag.operation = { ...operation, points: [...earlierPoints, getRoundedPoint(event)] };
  drag.previousEvent = event;
  if (isBrush || drag.operation.points.length === 2) {
    previewSettings({ mask: [...earlierOperations, drag.operation] });
  }
}

function startDrag(event, { erases, radius, softness }) {
  getElement("frame").setPointerCapture(event.pointerId);
  const shape = state.tool === "brush" ? { radius, softness } : {};
  drag = {
    photoKey: getCurrentPhoto().key,
    startEvent: event,
    earlierOperations: getCurrentSettings().mask,
    operation: { type: state.tool, erases, points: [], ...shape },
  };
  extendDrag(event);
}

function endDrag() {
  if (!drag) return;
  commitPreview(LABELS_BY_TOOL[drag.operation.type]);
  if (drag.operation.type === "gradient") hideGuide();
  drag = null;
}

/**
 * Handle the pointer on the photo while the brush or the gradient is selected.
 * @param {() => {erases: boolean, radius: number, softness: number}} getOptions
 */
export function bindPainting(getOptions) {
  const frame = getElement("frame");
  const canPaint = () => state.tool in LABELS_BY_TOOL && getCurrentDetails();
  frame.addEventListener("pointerdown", (event) => {
    if (canPaint() && !drag && event.button === PRIMARY_BUTTON) startDrag(event, getOptions());
  });
  frame.addEventListener("pointermove", (event) => {
    // A key may select another photo or tool during a drag.
    if (!canPaint() || drag?.photoKey !== getCurrentPhoto().key) endDrag();
    if (!canPaint()) return;
    if (state.tool === "brush") showBrushOutline(event, getOptions().radius);
    if (event.pointerId !== drag?.startEvent.pointerId) return;
    if (state.tool === "gradient") showGradientLine(drag.startEvent, event);
    if (measureDistance(drag.previousEvent, event) >= MIN_STEP_CSS_PIXELS) extendDrag(event);
  });
  frame.addEventListener("lostpointercapture", endDrag);
  frame.addEventListener("pointerleave", hideGuide);
  subscribe(() => {
    if (!canPaint()) hideGuide();
  });
}
