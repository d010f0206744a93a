// Every change of a setting passes through here, and so can be undone.

import { bindButton } from "./buttons.js";
import { showStatus } from "./messages.js";
import { getCurrentPhoto, getRecord, getSettingsKey, state, updateState } from "./state.js";
import { storeChange } from "./sync.js";
import { isEqual } from "./values.js";

/** Return the change that restores the present values of those that `change` names. */
function invertChange(change) {
  return Object.fromEntries(Object.entries(change).map(([key, values]) => {
    const record = getRecord(key);
    return [key, Object.fromEntries(Object.keys(values).map((name) => [name, record[name]]))];
  }));
}

/**
 * Make and store a change, as one step of the undo history.
 * @param {string} label Names it in a message, as in "Undone: Apply to all".
 * @param {import("./state.js").Records} change
 */
export function commitChange(label, change) {
  state.liveChange = null; // The step starts from the values before the drag.
  const inverse = invertChange(change);
  if (isEqual(inverse, change)) {
    updateState({});
    return;
  }
  const step = { label, change: inverse, selectedKey: getCurrentPhoto().key };
  storeChange(change);
  updateState({ undoStack: [...state.undoStack, step], redoStack: [] });
}

/** Change some of the current photo's settings, as `commitChange` does. */
export function commitSettings(label, values) {
  commitChange(label, { [getSettingsKey(getCurrentPhoto())]: values });
}

/** Show some of the current photo's settings during a drag, without storing them. */
export function previewSettings(values) {
  updateState({ liveChange: { [getSettingsKey(getCurrentPhoto())]: values } });
}

/** End a drag, and store what it has changed. */
export function commitPreview(label) {
  if (state.liveChange) commitChange(label, state.liveChange);
}

/** Apply the last step of the stack `sourceName`, and push its inverse on `targetName`. */
function moveStep(sourceName, targetName, verb) {
  state.liveChange = null;
  const step = state[sourceName].at(-1);
  const inverseStep = { ...step, change: invertChange(step.change) };
  storeChange(step.change);
  updateState({
    [sourceName]: state[sourceName].slice(0, -1),
    [targetName]: [...state[targetName], inverseStep],
    selectedKey: step.selectedKey,
  });
  showStatus(`${verb}: ${step.label}`);
}

/** Bind the buttons Undo and Redo. */
export function initializeUndo() {
  bindButton("undo", {
    onClick: () => moveStep("undoStack", "redoStack", "Undone"),
    getInactiveReason: () => (state.undoStack.length ? null : "There is nothing to undo."),
  });
  bindButton("redo", {
    onClick: () => moveStep("redoStack", "undoStack", "Redone"),
    getInactiveReason: () => (state.redoStack.length ? null : "There is nothing to redo."),
  });
}
