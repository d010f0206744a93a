// The film strip. Thumbnails are loaded one at a time, and only while they are nearly in view.

import { sendRequest } from "./api.js";
import { cloneTemplate, getElement } from "./dom.js";
import { commitChange } from "./edits.js";
import { showStatus } from "./messages.js";
import {
  getCurrentPhoto, getSettings, isRemoved, state, subscribe, updateState,
} from "./state.js";
import { isEqual } from "./values.js";

const PRELOAD_MARGIN = "0px 200px";

const strip = getElement("strip");
const itemsByKey = new Map();
const pendingItems = new Set(); // Those in view whose thumbnail has not been requested.
const observer = new IntersectionObserver(handleVisibilityChanges, {
  root: strip,
  rootMargin: PRELOAD_MARGIN,
});
let isLoading = false;
let selectedItem = null;
let renderedInputs = [];

function handleVisibilityChanges(entries) {
  for (const { target, isIntersecting } of entries) {
    if (isIntersecting) pendingItems.add(target);
    else pendingItems.delete(target);
  }
  loadThumbnails();
}

async function loadThumbnails() {
  if (isLoading) return;
  isLoading = true;
  // A Set's iterator also visits the items that are added during an await.
  for (const item of pendingItems) {
    pendingItems.delete(item);
    observer.unobserve(item);
    const image = item.querySelector("img");
    URL.revokeObjectURL(image.src);
    try {
      const response = await sendRequest(`photos/${item.dataset.key}/thumbnail`);
      image.src = URL.createObjectURL(await response.blob());
    } catch {
      image.removeAttribute("src"); // The error is shown when the photo is opened.
    }
  }
  isLoading = false;
}

/** Remove `photo` from the film strip. Its file and its settings stay. */
export function removePhoto({ key, name }) {
  commitChange(`Remove ${name}`, { [key]: { removed: true } });
  showStatus(`Removed ${name} from the film strip. Its file is untouched.`);
}

function createItem(photo) {
  const { key, name } = photo;
  const item = cloneTemplate("strip-item-template");
  const [selectButton, removeButton] = item.children;
  item.dataset.key = key;
  item.querySelector("span").textContent = name;
  selectButton.title = name;
  selectButton.onclick = () => updateState({ selectedKey: key });
  removeButton.ariaLabel = `Remove ${name}`;
  removeButton.onclick = () => removePhoto(photo);
  strip.append(item);
  itemsByKey.set(key, item);
  return item;
}

function renderItem(photo) {
  const item = itemsByKey.get(photo.key) ?? createItem(photo);
  item.hidden = isRemoved(photo);
  const isSaved = photo.savedSettings !== null && isEqual(photo.savedSettings, getSettings(photo));
  item.classList.toggle("saved", isSaved);
  if (item.dataset.version !== photo.version) {
    item.dataset.version = photo.version;
    observer.observe(item);
  }
}

/** Highlight `item`, scroll to it, and make its buttons the strip's only tab stops. */
function selectItem(item) {
  const hadFocus = strip.contains(document.activeElement);
  for (const [element, isSelected] of [[selectedItem, false], [item, true]]) {
    if (!element) continue;
    element.firstElementChild.ariaCurrent = isSelected;
    for (const button of element.children) button.tabIndex = isSelected ? 0 : -1;
  }
  selectedItem = item;
  if (!item) return;
  history.replaceState(null, "", `#${item.dataset.key}`);
  item.scrollIntoView({ inline: "nearest", block: "nearest" });
  if (hadFocus) item.firstElementChild.focus();
}

function renderStrip() {
  const photo = getCurrentPhoto();
  // A pass over thousands of photos for each move of a slider would slow that down.
  const inputs = [state.photos, state.records, state.pendingChanges];
  if (inputs.some((input, index) => input !== renderedInputs[index])) {
    state.photos.forEach(renderItem);
    renderedInputs = inputs;
  } else if (photo) {
    renderItem(photo);
  }
  strip.hidden = !photo;
  const item = itemsByKey.get(photo?.key);
  if (item !== selectedItem) selectItem(item);
}

/** Scroll sideways for a mouse wheel, which has only a vertical axis. */
function handleWheel(event) {
  if (event.ctrlKey || Math.abs(event.deltaX) > Math.abs(event.deltaY)) return;
  event.preventDefault();
  strip.scrollLeft += event.deltaY;
}

/** Keep the film strip up to date. */
export function initializeStrip() {
  strip.addEventListener("wheel", handleWheel, { passive: false });
  subscribe(renderStrip);
}
