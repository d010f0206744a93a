// The panel of settings: the sliders, the model, --together, Reset and Apply to all.

import { bindButton } from "./buttons.js";
import { getElement, setText } from "./dom.js";
import { commitChange, commitPreview, commitSettings, previewSettings } from "./edits.js";
import { getCurrentDetails } from "./frames.js";
import { showStatus } from "./messages.js";
import { Slider } from "./slider.js";
import {
  getCurrentPhoto, getCurrentSettings, getOpenPhotos, isTogether, requirePhoto, state, subscribe,
} from "./state.js";
import { formatCount, isEqual } from "./values.js";

/** Return the model and the controls of `settings`. The mask belongs to one photo. */
function getSharedSettings({ mask, together, removed, ...sharedSettings }) {
  return sharedSettings;
}

function addSlider({ name, minimum, maximum, description }) {
  const label = name[0].toUpperCase() + name.slice(1).replaceAll("_", " ");
  const slider = new Slider({
    id: name,
    label,
    description,
    minimum,
    maximum,
    defaultValue: state.config.defaults[name],
    onInput: (value) => previewSettings({ [name]: value }),
    onCommit: () => commitPreview(label),
  });
  getElement("sliders").append(slider.element);
  subscribe(() => {
    slider.setValue(getCurrentSettings()[name]);
    // A note that appeared during a drag would move the slider away from the pointer.
    if (!state.liveChange) slider.setInactiveReason(getCurrentDetails()?.inactive[name]);
  });
}

function applyToAll() {
  const settings = getSharedSettings(getCurrentSettings());
  const photos = getOpenPhotos();
  commitChange("Apply to all", Object.fromEntries(photos.map(({ key }) => [key, settings])));
  showStatus(`All ${photos.length} photos have these settings. Each keeps its own mask.`);
}

function requireSeveralPhotos() {
  if (state.liveChange) return null; // Counting thousands of photos would slow a drag down.
  return getOpenPhotos().length > 1 ? null : "This needs at least two photos.";
}

/** The set has its own record, so each photo's settings return when --together is turned off. */
function toggleTogether() {
  const values = isTogether()
    ? { together: false }
    : { ...getSharedSettings(getCurrentSettings()), together: true };
  commitChange("Together", { [state.config.setKey]: values });
}

function bindButtons() {
  const defaults = getSharedSettings(state.config.defaults);
  bindButton("reset", {
    onClick: () => commitSettings("Reset", defaults),
    getInactiveReason: () => requirePhoto() ?? (
      isEqual(getSharedSettings(getCurrentSettings()), defaults) ? "These are the defaults." : null
    ),
  });
  bindButton("apply-to-all", {
    onClick: applyToAll,
    getInactiveReason: () =>
      isTogether() ? "With Together, all photos share these settings." : requireSeveralPhotos(),
  });
  bindButton("together", {
    onClick: toggleTogether,
    isPressed: isTogether,
    getInactiveReason: () => (isTogether() ? requirePhoto() : requireSeveralPhotos()),
  });
}

function renderPanel() {
  const settings = getCurrentSettings();
  getElement("settings").disabled = !getCurrentPhoto();
  getElement("model").value = settings.model;
  const note = settings.together
    ? `These settings apply to ${formatCount(getOpenPhotos().length, "photo")}, as one set.`
    : "";
  setText(getElement("together-note"), note);
}

/** Build the panel, and keep it up to date. */
export function initializeControls() {
  state.config.sliders.forEach(addSlider);
  const menu = getElement("model");
  menu.append(...state.config.models.map((name) => new Option(name)));
  menu.onchange = () => commitSettings("Model", { model: menu.value });
  bindButtons();
  subscribe(renderPanel);
}
