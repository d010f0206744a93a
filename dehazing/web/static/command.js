// The `dehaze` command for the frame on the screen. It is withheld while that is out of date.

import { bindButton } from "./buttons.js";
import { getElement, setText } from "./dom.js";
import { isFrameCurrent } from "./frames.js";
import { showErrors, showStatus } from "./messages.js";
import { requirePhoto, state, subscribe } from "./state.js";

/** Return {text, note}, as `Command` in commands.py. The text is empty if there is no command. */
function getCommand() {
  if (!isFrameCurrent()) return { text: "", note: requirePhoto() ?? "Updating…" };
  return state.frame.details?.command ?? { text: "", note: "This photo cannot be shown." };
}

async function copyCommand() {
  try {
    await navigator.clipboard.writeText(getCommand().text);
    showStatus("Copied.");
  } catch (error) {
    showErrors([`The command was not copied: ${error.message}`]);
  }
}

function renderCommand() {
  const { text, note } = getCommand();
  const element = getElement("command");
  if (element.textContent !== text) {
    // Each word is an inline block, since a line break after a hyphen would split a flag.
    const words = text.match(/\s+|\S+/g) ?? [];
    element.replaceChildren(...words.map((word) =>
      (word.trim() ? Object.assign(document.createElement("span"), { textContent: word }) : word)));
  }
  setText(getElement("command-note"), note);
}

/** Keep the command up to date. */
export function initializeCommand() {
  bindButton("copy", {
    onClick: copyCommand,
    getInactiveReason: () => (getCommand().text ? null : getCommand().note),
  });
  subscribe(renderCommand);
}
