// The haze's colour, and the eyedropper that takes it from the hazy photo.

import { sendJson } from "./api.js";
import { bindButton } from "./buttons.js";
import { getElement, PRIMARY_BUTTON, setText } from "./dom.js";
import { commitChange, commitSettings } from "./edits.js";
import { getCurrentDetails } from "./frames.js";
import { showErrors, showStatus } from "./messages.js";
import { getPhotoPoint } from "./navigation.js";
import {
  getCurrentPhoto, getCurrentSettings, getSettingsKey, state, subscribe, updateState,
} from "./state.js";

const LABEL = "Haze colour";

function toggleEyedropper() {
  const tool = state.tool === "eyedropper" ? null : "eyedropper";
  updateState({ tool });
  showStatus(tool ? "Click the haze, where it hides the scene completely." : "");
}

async function pickColour(event) {
  if (state.tool !== "eyedropper" || event.button !== PRIMARY_BUTTON) return;
  if (!getCurrentDetails()) return;
  const photo = getCurrentPhoto();
  const settingsKey = getSettingsKey(photo);
  const settings = getCurrentSettings();
  const point = getPhotoPoint(event);
  updateState({ tool: null });
  try {
    const { colour } = await sendJson("POST", `photos/${photo.key}/colour`, { settings, point });
    // At a Neutral of 0, the colour would have no effect.
    commitChange(LABEL, { [settingsKey]: { haze_colour: colour, neutral: settings.neutral || 1 } });
    showStatus(settings.neutral ? "" : "Neutral is now 1, and removes this colour.");
  } catch (error) {
    showErrors([error.message]);
  }
}

function renderColour() {
  const colour = getCurrentSettings().haze_colour;
  setText(getElement("haze-colour"), colour || "Automatic");
  getElement("haze-colour").style.setProperty("--swatch", colour ? `#${colour}` : "transparent");
  getElement("clear-haze-colour").hidden = !colour;
  if (state.liveChange) return;
  setText(getElement("haze-colour-note"), getCurrentDetails()?.inactive.haze_colour ?? "");
}

/** Place the colour's row below the slider that it belongs to, and bind it. */
export function initializeEyedropper() {
  getElement("neutral").parentElement.after(getElement("haze-colour-row"));
  bindButton("eyedropper", {
    onClick: toggleEyedropper,
    isPressed: () => state.tool === "eyedropper",
  });
  getElement("clear-haze-colour").onclick = () => commitSettings(LABEL, { haze_colour: "" });
  getElement("frame").addEventListener("pointerup", pickColour);
  subscribe(renderColour);
}
