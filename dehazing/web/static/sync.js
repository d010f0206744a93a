// Keeps the state equal to the server's, which other tabs and the files on disk also change.

import { ConnectionError, fetchJson, sendJson } from "./api.js";
import { showErrors } from "./messages.js";
import { getCurrentPhoto, state, updateState } from "./state.js";
import { isEqual } from "./values.js";

const POLL_INTERVAL_MS = 1000;

let revision; // The number of the server's last change that `state` includes.
let queue = Promise.resolve();

/** Run `task` after all earlier ones, so that an old response never replaces a newer one. */
function enqueueTask(task) {
  queue = queue.then(task).catch((error) => {
    if (error instanceof ConnectionError) updateState({ isConnected: false });
    else showErrors([error.message]);
  });
  return queue;
}

async function loadState() {
  const { photos, records, setVersion, revision: newRevision } = await fetchJson("state");
  revision = newRevision;
  updateState({ photos, records, setVersion, isConnected: true });
}

/** Load the photos and their settings. The promise resolves when `state` has them. */
export function refreshState() {
  return enqueueTask(loadState);
}

/** Return a promise that resolves when the server has every change that was made so far. */
export function waitForStoredChanges() {
  return queue;
}

/**
 * Apply `change` at once, and store it on the server. Only the values that it names are sent, so
 * it cannot erase what another tab has changed.
 * @param {import("./state.js").Records} change
 */
export function storeChange(change) {
  updateState({ pendingChanges: [...state.pendingChanges, change], liveChange: null });
  enqueueTask(async () => {
    const records = { ...state.records };
    try {
      const response = await sendJson("PATCH", "records", change);
      for (const [key, values] of Object.entries(change)) {
        records[key] = { ...records[key], ...values };
      }
      // Otherwise more has changed than this, and the next poll loads it.
      if (response.revision === revision + 1) revision = response.revision;
    } finally {
      updateState({ records, pendingChanges: state.pendingChanges.slice(1) });
    }
    if (Object.values(change).some((values) => "removed" in values)) await loadState();
  });
}

/** Load the state if it has changed. Of the files, only the current photo's are checked. */
async function pollServer() {
  const photo = getCurrentPhoto();
  const response = await fetchJson(`revision?${new URLSearchParams(photo && { key: photo.key })}`);
  const hasChanged = response.revision !== revision || !isEqual(response.photo, photo ?? null);
  if (hasChanged || !state.isConnected) await loadState();
}

/** Poll the server while the tab is visible, and check every file when the window gets focus. */
export async function watchServer() {
  window.addEventListener("focus", refreshState);
  while (true) {
    await new Promise((resolve) => setTimeout(resolve, POLL_INTERVAL_MS));
    if (!document.hidden && !state.liveChange) await enqueueTask(pollServer);
  }
}
