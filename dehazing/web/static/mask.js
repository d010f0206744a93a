// The mask's panel. A mask is a list of operations, which masks.py defines and rasterizes.

import { bindButton } from "./buttons.js";
import { getElement, setText } from "./dom.js";
import { commitPreview, commitSettings, previewSettings } from "./edits.js";
import { getCurrentDetails } from "./frames.js";
import { bindPainting } from "./painting.js";
import { Slider } from "./slider.js";
import { getCurrentSettings, isTogether, state, subscribe, updateState } from "./state.js";

const HINTS_BY_TOOL = {
  brush: "Paint on the photo.",
  gradient: "Drag on the photo, from where the gradient is full to where it ends.",
  depth: "Select a range of the haze map, from 0 for the nearest to 1 for the farthest.",
};
const NO_TOOL_HINT = "Choose a tool, to limit the effect to a part of the photo.";
const TOGETHER_REASON = "With Together, all photos share their settings, so masks are not used.";
const FULL_DEPTH_RANGE = { type: "depth", near: 0, far: 1 };
const MAX_BRUSH_RADIUS = 0.2; // A fraction of the photo's longer side.

const options = { erases: false, size: 0.25, softness: 0.5 };

function setOptions(changes) {
  Object.assign(options, changes);
  updateState({});
}

function getMask() {
  return getCurrentSettings().mask;
}

function getInactiveReason() {
  return isTogether() ? TOGETHER_REASON : null;
}

function requireMask() {
  return getInactiveReason() ?? (getMask().length ? null : "There is no mask yet.");
}

function selectTool(tool) {
  if (tool === state.tool) updateState({ tool: null });
  else updateState({ tool, isComparing: false, showsMask: true });
}

/** Return the last operation if the depth sliders edit it, or else undefined. */
function getEditedDepthRange() {
  const operation = getMask().at(-1);
  return operation?.type === "depth" && operation.erases === options.erases ? operation : undefined;
}

/** Move the `end` "near" or "far" of the depth range, and push the other end if they cross. */
function previewDepthRange(end, value) {
  const editedRange = getEditedDepthRange();
  const range = { ...(editedRange ?? FULL_DEPTH_RANGE), erases: options.erases, [end]: value };
  if (range.near > range.far) Object.assign(range, { near: value, far: value });
  previewSettings({ mask: [...(editedRange ? getMask().slice(0, -1) : getMask()), range] });
}

function addBrushSlider(name, label, description, minimum) {
  const slider = new Slider({
    id: `brush-${name}`,
    label,
    description,
    minimum,
    maximum: 1,
    defaultValue: options[name],
    onInput: (value) => setOptions({ [name]: value }),
  });
  getElement("brush-options").append(slider.element);
  subscribe(() => slider.setValue(options[name]));
}

function addDepthSlider(end, label, description) {
  const slider = new Slider({
    id: `depth-${end}`,
    label,
    description,
    minimum: 0,
    maximum: 1,
    defaultValue: FULL_DEPTH_RANGE[end],
    onInput: (value) => previewDepthRange(end, value),
    onCommit: () => commitPreview("Depth range"),
  });
  getElement("depth-options").append(slider.element);
  subscribe(() => slider.setValue((getEditedDepthRange() ?? FULL_DEPTH_RANGE)[end]));
}

function bindButtons() {
  for (const tool of Object.keys(HINTS_BY_TOOL)) {
    bindButton(tool, {
      onClick: () => selectTool(tool),
      isPressed: () => state.tool === tool,
      getInactiveReason: () => getInactiveReason()
        ?? (tool === "depth" ? getCurrentDetails()?.inactive.transmission : null),
    });
  }
  for (const [id, erases] of [["mask-add", false], ["mask-erase", true]]) {
    bindButton(id, {
      onClick: () => setOptions({ erases }),
      isPressed: () => options.erases === erases,
    });
  }
  bindButton("mask-overlay", {
    onClick: () => updateState({ showsMask: !state.showsMask }),
    isPressed: () => state.showsMask && getMask().length > 0,
    getInactiveReason: requireMask,
  });
  bindButton("mask-invert", {
    onClick: () => commitSettings("Invert mask", { mask: [...getMask(), { type: "invert" }] }),
    getInactiveReason: requireMask,
  });
  bindButton("mask-clear", {
    onClick: () => commitSettings("Clear mask", { mask: [] }),
    getInactiveReason: requireMask,
  });
}

function renderPanel() {
  const hint = HINTS_BY_TOOL[state.tool];
  if (hint && isTogether()) {
    updateState({ tool: null });
    return;
  }
  getElement("frame").dataset.tool = state.tool ?? "";
  getElement("mask-mode").hidden = !hint;
  getElement("brush-options").hidden = state.tool !== "brush";
  getElement("depth-options").hidden = state.tool !== "depth";
  setText(getElement("mask-hint"), getInactiveReason() ?? hint ?? NO_TOOL_HINT);
  setText(getElement("mask-summary"), getMask().length ? "In use" : "None");
}

/** Build the panel, and keep it up to date. */
export function initializeMask() {
  addBrushSlider("size", "Size", "The brush's diameter.", 0.01);
  addBrushSlider("softness", "Softness", "The part of the brush's radius over which it fades.", 0);
  addDepthSlider("near", "From", "The nearest depth of the range.");
  addDepthSlider("far", "To", "The farthest depth of the range.");
  bindButtons();
  bindPainting(() => ({ ...options, radius: options.size * MAX_BRUSH_RADIUS }));
  const panel = getElement("mask-panel");
  panel.ontoggle = () => {
    if (panel.open) panel.scrollIntoView({ block: "start" });
    else updateState({ tool: null, showsMask: false });
  };
  subscribe(renderPanel);
}
