// The web UI's entry point. state.js explains how the modules work together.

import { fetchJson } from "./api.js";
import { initializeCommand } from "./command.js";
import { initializeControls } from "./controls.js";
import { initializeUndo } from "./edits.js";
import { initializeEyedropper } from "./eyedropper.js";
import { initializeFrames } from "./frames.js";
import { initializeHistogram } from "./histogram.js";
import { initializeKeyboard } from "./keyboard.js";
import { initializeMask } from "./mask.js";
import { initializeMessages, showErrors } from "./messages.js";
import { initializeNavigation } from "./navigation.js";
import { initializeSaving } from "./saving.js";
import { updateState } from "./state.js";
import { initializeStrip } from "./strip.js";
import { refreshState, watchServer } from "./sync.js";
import { initializeUploads } from "./uploads.js";
import { initializeViewer } from "./viewer.js";

async function startApp() {
  const config = await fetchJson("config");
  updateState({ config });
  await refreshState();
  initializeFrames(); // It subscribes first, so that a request starts before the DOM is updated.
  initializeStrip();
  initializeControls();
  initializeEyedropper();
  initializeMask();
  initializeHistogram();
  initializeCommand();
  initializeNavigation();
  initializeUndo();
  initializeSaving();
  initializeUploads();
  initializeKeyboard();
  updateState({}); // The strip takes its space now, before the viewer measures the rest.
  initializeViewer();
  showErrors(config.problems);
  watchServer();
}

initializeMessages();
try {
  await startApp();
} catch (error) {
  showErrors([`The web UI could not start: ${error.message}`]);
}
