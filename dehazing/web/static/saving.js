// Save and Save all: progress, cancellation, and the confirmation before a file is replaced.

import { fetchJson, sendJson } from "./api.js";
import { bindButton } from "./buttons.js";
import { cloneTemplate, getElement, setText } from "./dom.js";
import { showErrors, showStatus } from "./messages.js";
import {
  getCurrentPhoto, getOpenPhotos, getSettings, requirePhoto, state, subscribe, updateState,
} from "./state.js";
import { refreshState, waitForStoredChanges } from "./sync.js";
import { formatCount } from "./values.js";

const POLL_INTERVAL_MS = 150;

function formatSummary({ total, finishedCount, saved, alreadyClearCount, existing, notes }) {
  const lines = [];
  if (saved.length > 0) {
    const prefix = saved.length > 1 ? `${saved.length} photos, starting with ` : "";
    lines.push(`Saved ${prefix}${saved[0]}`);
  }
  if (alreadyClearCount > 0) {
    lines.push(`${formatCount(alreadyClearCount, "photo")} already clear, and left unchanged.`);
  }
  if (existing.length > 0) lines.push(`Kept ${formatCount(existing.length, "existing file")}.`);
  if (finishedCount < total) lines.push(`Cancelled, with ${total - finishedCount} left.`);
  return [...lines, ...new Set(notes)].join("\n");
}

function fillList(id, texts) {
  getElement(id).replaceChildren(...texts.map((textContent) =>
    Object.assign(cloneTemplate("list-item-template"), { textContent })));
}

/** Ask whether to replace the `existing` files, and resolve to the answer. */
function confirmReplacement({ existing, errors }) {
  getElement("replace-question").textContent = existing.length === 1
    ? "This file exists, and differs from what would be saved. Replace it?"
    : `These ${existing.length} files exist, and differ from what would be saved. Replace them?`;
  fillList("replace-files", existing);
  fillList("replace-errors", errors);
  const dialog = getElement("replace-dialog");
  dialog.returnValue = "keep"; // Escape closes the dialog without setting it.
  dialog.showModal();
  return new Promise((resolve) => {
    dialog.onclose = () => resolve(dialog.returnValue === "replace");
  });
}

/** Poll the task until it ends, and return its last SaveProgress (see saving.py). */
async function waitForTask(initialProgress) {
  let progress = initialProgress;
  while (progress.running) {
    updateState({ saveProgress: progress });
    await new Promise((resolve) => setTimeout(resolve, POLL_INTERVAL_MS));
    progress = await fetchJson(`saving/${progress.id}`);
  }
  await refreshState(); // It has the saved settings, from which the ticks are derived.
  showErrors(progress.errors);
  return progress;
}

/** Follow the task that `startTask` resolves to, until its outcome is shown. */
async function trackTask(startTask) {
  showStatus("");
  updateState({ saveProgress: { total: 0, finishedCount: 0 } });
  try {
    let progress = await waitForTask(await startTask());
    updateState({ saveProgress: null });
    while (progress.existing.length > 0 && await confirmReplacement(progress)) {
      progress = await waitForTask(await sendJson("POST", `saving/${progress.id}/replace`));
      updateState({ saveProgress: null });
    }
    showStatus(formatSummary(progress));
  } catch (error) {
    showErrors([error.message]);
    updateState({ saveProgress: null });
  }
}

function savePhotos(photos) {
  const settingsByKey = Object.fromEntries(photos.map((photo) => [photo.key, getSettings(photo)]));
  trackTask(async () => {
    await waitForStoredChanges(); // The server's photo set must not include a removed photo.
    return sendJson("POST", "saving", { photos: settingsByKey });
  });
}

function cancelSaving() {
  const { id } = state.saveProgress;
  if (id) sendJson("POST", `saving/${id}/cancel`).catch((error) => showErrors([error.message]));
}

function renderProgress() {
  const progress = state.saveProgress;
  getElement("save-progress").hidden = !progress;
  if (!progress) return;
  const { total, finishedCount } = progress;
  Object.assign(getElement("save-bar"), { max: Math.max(1, total), value: finishedCount });
  setText(getElement("save-count"), total ? `Saving: ${finishedCount} of ${total} done` : "Saving");
  getElement("cancel").disabled = !progress.id;
}

/** Bind the buttons, and follow a task that was started before a reload if it is still running. */
export function initializeSaving() {
  const getInactiveReason = () =>
    state.saveProgress ? "Wait for the photos that are being saved, or cancel." : requirePhoto();
  bindButton("save", { onClick: () => savePhotos([getCurrentPhoto()]), getInactiveReason });
  bindButton("save-all", { onClick: () => savePhotos(getOpenPhotos()), getInactiveReason });
  getElement("cancel").onclick = cancelSaving;
  subscribe(renderProgress);
  const { runningSaveId } = state.config;
  if (runningSaveId) trackTask(() => fetchJson(`saving/${runningSaveId}`));
}
