// Photos that are dropped on the window or chosen in the file dialog, and dropped directories.

import { sendRequest } from "./api.js";
import { getElement } from "./dom.js";
import { showErrors, showStatus } from "./messages.js";
import { state, updateState } from "./state.js";
import { refreshState } from "./sync.js";
import { formatCount } from "./values.js";

const BYTES_PER_MEGABYTE = 1e6;

const collator = new Intl.Collator(undefined, { numeric: true }); // 9.jpg precedes 10.jpg.

function sortByName(items) {
  return items.toSorted((first, second) => collator.compare(first.name, second.name));
}

/** Upload `file`, and return the photo's key. */
async function uploadFile(file) {
  const { name, size } = file;
  if (size > state.config.maxUploadBytes) {
    const megabytes = state.config.maxUploadBytes / BYTES_PER_MEGABYTE;
    throw new Error(`${name} is over ${megabytes} MB. Pass it to dehaze-ui as an argument.`);
  }
  // `fetch` rejects in the same way for an unreadable file as for a server that has stopped.
  await file.slice(0, 1).arrayBuffer().catch(() => {
    throw new Error(`The browser cannot read ${name}. Pass it to dehaze-ui as an argument.`);
  });
  const path = `photos?${new URLSearchParams({ name, mtime: file.lastModified / 1000 })}`;
  const response = await sendRequest(path, { method: "POST", body: file });
  return (await response.json()).key;
}

/** Upload `files` in order, select the first that is accepted, and list the others' errors. */
async function uploadFiles(files) {
  let uploadCount = 0;
  for (const file of files) {
    showStatus(`Adding ${file.name}…`);
    try {
      const key = await uploadFile(file);
      await refreshState();
      if (uploadCount === 0) updateState({ selectedKey: key });
      uploadCount += 1;
    } catch (error) {
      showErrors([error.message]);
    }
  }
  showStatus(uploadCount > 0 ? `Added ${formatCount(uploadCount, "photo")}.` : "");
}

async function readEntries(directory) {
  const reader = directory.createReader();
  const entries = [];
  while (true) {
    const batch = await new Promise((resolve, reject) => reader.readEntries(resolve, reject));
    if (batch.length === 0) return sortByName(entries);
    entries.push(...batch);
  }
}

/** Yield the photos below the entry `directory`, except those that `dehaze` would skip. */
async function* walkPhotos(directory) {
  const { photoSuffixes, skippedNamePattern } = state.config;
  const skippedName = new RegExp(skippedNamePattern);
  for (const entry of await readEntries(directory)) {
    const { name, isDirectory } = entry;
    if (skippedName.test(isDirectory ? name : name.replace(/(?<=.)\.[^.]*$/, ""))) continue;
    if (isDirectory) {
      yield* walkPhotos(entry);
    } else if (photoSuffixes.some((suffix) => name.toLowerCase().endsWith(suffix))) {
      yield await new Promise((resolve, reject) => entry.file(resolve, reject));
    }
  }
}

async function listPhotos(directory) {
  try {
    const files = await Array.fromAsync(walkPhotos(directory));
    if (files.length === 0) showErrors([`The directory ${directory.name} contains no photos.`]);
    return files;
  } catch {
    showErrors([`The browser cannot read ${directory.name}. Pass it to dehaze-ui as an argument.`]);
    return [];
  }
}

async function handleDrop({ items }) {
  // The items are valid only until the first await.
  const sources = [...items].filter(({ kind }) => kind === "file").map((item) => {
    const entry = item.webkitGetAsEntry();
    return entry?.isDirectory ? entry : item.getAsFile();
  });
  const listFiles = (source) => (source instanceof File ? source : listPhotos(source));
  await uploadFiles((await Promise.all(sortByName(sources).map(listFiles))).flat());
}

function handleDragEvent(event) {
  if (!event.dataTransfer.types.includes("Files")) return;
  event.preventDefault();
  document.body.classList.toggle("dragging", event.type === "dragover");
  if (event.type === "drop") handleDrop(event.dataTransfer);
}

/** Bind the button Add, and accept drops anywhere in the window. */
export function initializeUploads() {
  const fileInput = getElement("files");
  getElement("add").onclick = () => fileInput.click();
  fileInput.onchange = () => {
    uploadFiles(sortByName([...fileInput.files]));
    fileInput.value = ""; // Otherwise selecting the same files again fires no change event.
  };
  for (const type of ["dragover", "dragleave", "drop"]) {
    document.addEventListener(type, handleDragEvent);
  }
}
